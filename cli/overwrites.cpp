#include "overwrites.hpp"

#include <algorithm>
#include <system_error>

#include "base/fail.hpp"
#include "base/write_file.hpp"
#include "console.hpp"

namespace plait::cli {
namespace {

using OptionalPath = std::optional<std::filesystem::path>;

struct Written {
  std::string_view option;
  OptionalPath path;
};

/// Any number of things may go to a terminal or a pipe.
bool is_same_file(const std::filesystem::path& written, const OptionalPath& other) {
  std::error_code missing;
  if (!other) return false;
  const auto whole = [&](const std::filesystem::path& path) {
    return weakly_canonical(absolute(path, missing), missing);
  };
  if (!exists(written, missing)) return !whole(written).empty() && whole(written) == whole(*other);
  return is_regular_file(written, missing) && equivalent(written, *other, missing);
}

void check_apart(std::initializer_list<Written> files, std::vector<OptionalPath> others) {
  for (const Written& file : files) {
    if (!file.path) continue;
    if (std::ranges::any_of(others,
                            [&](const OptionalPath& other) { return is_same_file(*file.path, other); })) {
      fail("{} {} would overwrite another of the command's files; name a new one", file.option,
           file.path->string());
    }
    others.push_back(file.path);
  }
}

std::vector<OptionalPath> files_read(const NetworkCommand& command, const OptionalPath& labels = {}) {
  std::vector<OptionalPath> files = {command.model, command.weights, labels};
  // Names and paths may both hold a '='.
  for (const std::string& input : command.inputs) {
    files.emplace_back(input);
    for (std::size_t at = 0; (at = input.find('=', at)) != std::string::npos;)
      files.emplace_back(input.substr(++at));
  }
  return files;
}

void check_files(const Run& run) {
  check_apart({{"--trace", run.profile.trace}}, files_read(run, run.labels));
}
void check_files(const Bench& bench) { check_apart({{"--trace", bench.profile.trace}}, files_read(bench)); }
void check_files(const Inspect& inspect) { check_apart({{"--html", inspect.html}}, files_read(inspect)); }

void check_files(const Infer& infer) {
  check_apart({{"-o", infer.output}, {"--html", infer.html}, {"--trace", infer.profile.trace}},
              {infer.model, infer.evidence});
}

void check_files(const Solve& solve) {
  // A solution may take the place of the guess that it improves on.
  check_apart({{"-o", solve.output}}, {solve.matrix, solve.rhs});
  check_apart({{"--html", solve.html}, {"--trace", solve.profile.trace}},
              {solve.matrix, solve.rhs, solve.x0, solve.output});
}

/// `compile_codelets` looks after its own sources, and the other commands write no file.
void check_files(const auto& /*command*/) {}

}  // namespace

void check_overwrites(const Command& command) {
  std::visit([](const auto& parsed) { check_files(parsed); }, command);
}

bool may_write_answer(const std::filesystem::path& path, bool is_trusted) {
  if (is_trusted || !would_replace(path)) return true;
  report("note", fmt::format("{} is left as it was, since the answer cannot be trusted", path.string()));
  return false;
}

}  // namespace plait::cli
