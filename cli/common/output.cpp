#include "cli/common/output.hpp"

#include <algorithm>
#include <system_error>

#include "base/fail.hpp"
#include "base/write_file.hpp"

namespace plait::cli {
namespace {

/// Any number of things may go to a terminal or a pipe.
bool is_same_file(const std::filesystem::path& written, const std::filesystem::path& other) {
  std::error_code missing;
  const auto whole = [&](const std::filesystem::path& path) {
    return weakly_canonical(absolute(path, missing), missing);
  };
  if (!exists(written, missing)) return !whole(written).empty() && whole(written) == whole(other);
  return is_regular_file(written, missing) && equivalent(written, other, missing);
}

bool overwrites(const Argument& output, const Argument& other) {
  // A solution may take the place of the guess that it improves on.
  if (output.name == "-o" && other.name == "--x0") return false;
  // In NAME=FILE, both the name and the path may hold a '='.
  for (std::size_t at = 0; other.name == "-i" && (at = other.value.find('=', at)) != std::string::npos;) {
    if (is_same_file(output.value, other.value.substr(++at))) return true;
  }
  return is_same_file(output.value, other.value);
}

}  // namespace

void check_overwrites(const Invocation& invocation) {
  std::vector<Argument> files;
  std::ranges::copy_if(invocation.arguments, std::back_inserter(files), &Argument::is_input);
  for (const Argument& output : invocation.arguments) {
    const bool is_answer = output.name == "-o" && invocation.name != "run";  // there it names a folder
    if (!is_answer && output.name != "--html" && output.name != "--trace" && output.name != "--posteriors")
      continue;
    if (std::ranges::any_of(files, [&](const Argument& other) { return overwrites(output, other); }))
      fail("{} {} would overwrite another of the command's files; name a new one", output.name, output.value);
    files.push_back(output);
  }
}

bool may_write_answer(const std::filesystem::path& path, bool is_trusted) {
  if (is_trusted || !would_replace(path)) return true;
  notify("note", fmt::format("{} is left as it was, since the answer cannot be trusted", path.string()));
  return false;
}

void write_page(const std::string& page, const std::filesystem::path& path, Result& result) {
  write_file(path, {page});
  result.text += fmt::format("the page is in {}\n", printable(path.string()));
  result.json.set("html", path.string());
}

void report_profile(const std::vector<StepProfile>& steps, const ProfileOptions& options,
                    const Options& device, Result& result) {
  if (options.trace) write_file(*options.trace, {to_chrome_trace(steps)});
  if (!options.table) return;
  const Peaks peaks = measure_peaks(device);
  result.text += '\n' + to_table(steps, peaks);
  result.json.set("peaks", Json::object({{"flops_per_second", peaks.flops_per_second},
                                         {"bytes_per_second", peaks.bytes_per_second}}));
  std::vector<Json> list;
  list.reserve(steps.size());
  for (const StepProfile& step : steps) {
    list.push_back(Json::object({{"kernel", step.kernel},
                                 {"label", step.label},
                                 {"seconds", step.seconds},
                                 {"flops", step.flops},
                                 {"bytes", step.bytes}}));
  }
  result.json.set("profile", list);
}

}  // namespace plait::cli
