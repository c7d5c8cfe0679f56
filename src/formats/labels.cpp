#include "formats/labels.hpp"

#include "base/fail.hpp"
#include "formats/text.hpp"

namespace plait::formats {

std::vector<std::string> read_labels(const std::filesystem::path& path) {
  const TextFile file(path);
  std::string_view text = file.text();
  if (text.find('\0') != std::string_view::npos) fail("{}: save the labels as UTF-8 text", path.string());

  constexpr std::string_view kSpaces = " \t\r\n";
  const auto trim_end = [&](std::string_view part) {
    return part.substr(0, part.find_last_not_of(kSpaces) + 1);
  };
  std::vector<std::string> labels;
  for (text = trim_end(text); !text.empty();) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    labels.emplace_back(trim_end(line));
    text.remove_prefix(line.size());
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  if (labels.empty()) fail("{}: the file holds no labels", path.string());
  return labels;
}

}  // namespace plait::formats
