#include "codelets/diagnostics.hpp"

#include <algorithm>
#include <vector>

#include "base/fail.hpp"
#include "codelets/line_markers.hpp"

namespace plait::codelets {
namespace {

constexpr std::size_t kMostLines = 60;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = text.find('\n', begin);
    lines.push_back(text.substr(begin, end - begin));
  }
  return lines;
}

/// Lines that quote code are indented, and are kept or dropped with the message above them.
std::vector<std::string_view> lines_for_the_user(std::string_view messages) {
  std::vector<std::string_view> lines;
  bool keep = true;
  for (const std::string_view line : lines_of(messages)) {
    const bool is_ours = contains(line, kEmbeddedFolder) || contains(line, "<command-line>");
    if (!line.starts_with(' ')) keep = !is_ours || contains(line, "error: ") || contains(line, "undefined ");
    if (keep && !line.empty()) lines.push_back(line);
    // The stub fails only on a template's bad argument, and all that follows is its consequence.
    if (keep && line.starts_with(kStubFile)) break;
  }
  return lines;
}

}  // namespace

void fail_to_compile(std::string_view messages) {
  std::vector<std::string_view> lines = lines_for_the_user(messages);
  if (lines.empty()) throw MachineError("the C++ compiler failed, and did not say why");
  if (lines.size() > kMostLines) {
    lines.resize(kMostLines);
    lines.emplace_back("...");
  }
  const std::string text = fmt::format("{}", fmt::join(lines, "\n"));
  for (const char* fault : {"No space left on device", "Disk quota exceeded", "File too large",
                            "out of memory", "memory exhausted", "signal terminated program"}) {
    if (contains(text, fault)) throw MachineError("the C++ compiler failed:\n" + text);
  }
  fail("the codelets do not compile:\n{}", text);
}

std::set<std::string> undefined_constructors(std::string_view messages, const std::set<std::string>& stems) {
  std::set<std::string> symbols;
  for (const std::string_view line : lines_of(messages)) {
    const std::size_t begin = line.find("_ZN", line.find("undefined "));
    if (begin == std::string_view::npos) continue;
    const std::string_view symbol = line.substr(begin, line.find('\'', begin) - begin);
    const auto names_it = [&](const std::string& stem) {
      const std::string name = std::to_string(stem.size()) + stem;
      return contains(symbol, name + 'C') || contains(symbol, name + 'I');
    };
    const bool is_default_constructor = symbol.ends_with("C1Ev") || symbol.ends_with("C2Ev");
    if (is_default_constructor && std::ranges::any_of(stems, names_it)) symbols.emplace(symbol);
  }
  return symbols;
}

}  // namespace plait::codelets
