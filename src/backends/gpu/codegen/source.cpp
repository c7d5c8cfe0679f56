#include "backends/gpu/codegen/source.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>

#include "backends/gpu/codegen/kernel_files.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

constexpr auto kNowhere = std::string_view::npos;

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \n");
  return first == kNowhere ? "" : text.substr(first, text.find_last_not_of(" \n") - first + 1);
}

/// Returns what precedes `mark` in `text`, and removes it and the mark from `text`.
std::string_view take_until(std::string_view& text, std::string_view mark) {
  const std::string_view before = text.substr(0, text.find(mark));
  text.remove_prefix(std::min(text.size(), before.size() + mark.size()));
  return before;
}

/// Comments are left out, so that editing one does not invalidate cached kernels.
void append_file(std::string_view file, std::set<std::string_view>& included, std::string& into) {
  if (!included.insert(file).second) return;
  const auto found = std::ranges::find(kernel_files(), file, &EmbeddedFile::name);
  if (found == kernel_files().end())
    throw std::logic_error(fmt::format("there is no file of kernels {}", file));
  for (std::string_view text = found->text; !text.empty();) {
    std::string_view line = take_until(text, "\n");
    if (line.starts_with("#include \"")) {
      take_until(line, "\"");
      append_file(take_until(line, "\""), included, into);
    } else if (!trimmed(line).starts_with("//")) {
      into.append(line).append("\n");
    }
  }
}

}  // namespace

std::string kernel_text(std::string_view file) {
  std::set<std::string_view> included;
  std::string text = "\n";
  append_file(file, included, text);
  return text;
}

Parameter::Parameter(std::string_view declaration) {
  declaration = trimmed(declaration);
  const std::size_t start = declaration.find_last_of(" *\n") + 1;
  type = trimmed(declaration.substr(0, start));
  name = declaration.substr(start);
}

KernelSource::KernelSource(std::string_view file, std::string_view kernel) {
  const std::string whole = kernel_text(file);
  for (std::string_view text = whole; !text.empty();) {
    helpers.append(take_until(text, "\nKERNEL void ")).append("\n");
    const std::string_view name = take_until(text, "(");
    std::string_view list = take_until(text, ") {");
    body = take_until(text, "\n}");
    if (name != kernel) continue;
    while (!trimmed(list).empty()) parameters.emplace_back(take_until(list, ","));
    return;
  }
  throw std::logic_error(fmt::format("{} has no kernel {}", file, kernel));
}

}  // namespace plait::gpu
