#include "formats/printable.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace plait::formats {

std::string printable(std::string_view text, std::string_view kept) {
  // Nearly all text is such, and fmt would look up each of its characters.
  const auto needs_no_escape = [&](char c) {
    return (c >= ' ' && c <= '~') || kept.find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, needs_no_escape)) return std::string(text);
  // fmt's form for debugging would escape these two as well.
  const std::string plain = "\"\\" + std::string(kept);
  std::string escaped;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find_first_of(plain), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(0, length));
    escaped.append(quoted, 1, quoted.size() - 2).append(text.substr(length, 1));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return escaped;
}

}  // namespace plait::formats
