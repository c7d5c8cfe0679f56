#include "formats/csv.hpp"

namespace plait::formats {
namespace {

void skip_any_of(Scanner& scanner, std::string_view characters) {
  scanner.skip(std::min(scanner.rest().find_first_not_of(characters), scanner.rest().size()));
}

}  // namespace

std::string CsvReader::read_cell() {
  const std::string_view blanks = ends_.find('\t') == std::string::npos ? " \t" : " ";
  skip_any_of(scanner_, blanks);
  std::string cell;
  const bool is_quoted = scanner_.rest().starts_with('"');
  // A quote in a cell is doubled, which reads as the end of one quotation and the start of the next.
  while (scanner_.rest().starts_with('"')) {
    const std::size_t close = scanner_.rest().find('"', 1);
    if (close == std::string_view::npos) scanner_.fail("a quote is not closed");
    cell += scanner_.rest().substr(1, close - 1);
    scanner_.skip(close + 1);
    if (scanner_.rest().starts_with('"')) cell += '"';
  }
  std::string_view bare = scanner_.rest().substr(0, scanner_.rest().find_first_of(ends_));
  scanner_.skip(bare.size());
  bare = bare.substr(0, bare.find_last_not_of(blanks) + 1);
  if (is_quoted && !bare.empty()) scanner_.fail("{} follows a closing quote", quote(bare));
  return is_quoted ? cell : std::string(bare);
}

bool CsvReader::read_row(std::vector<std::string>& cells) {
  cells.clear();
  const bool has_tabs = ends_ == "\t\r\n";
  if (scanner_.rest().find_first_not_of(has_tabs ? " \r\n" : " \t\r\n") == std::string_view::npos)
    return false;
  // In a file of one column, a blank line is an empty cell.
  if (ends_ == "\r\n") {
    scanner_.skip(scanner_.rest().starts_with("\r\n") ? 2 : 1);
  } else {
    skip_any_of(scanner_, " \r\n");
  }
  for (;; scanner_.skip(1)) {
    cells.push_back(read_cell());
    const std::string_view end = scanner_.rest().substr(0, 1);
    const bool ends_row = end.empty() || end == "\r" || end == "\n";
    if (ends_.size() > 3) ends_ = std::string(ends_row ? "" : end) + "\r\n";
    if (ends_row) return true;
  }
}

std::string csv_cell(std::string_view text) {
  if (!text.empty() && text.find_first_of(",;\t\r\n\"") == std::string_view::npos && !text.starts_with(' ') &&
      !text.ends_with(' '))
    return std::string(text);
  std::string cell = "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

}  // namespace plait::formats
