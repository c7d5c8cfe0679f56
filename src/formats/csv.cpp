#include "formats/csv.hpp"

#include <algorithm>

namespace plait::formats {

CsvReader::CsvReader(const TextFile& file)
    : scanner_(file), empty_tail_(file.text().size() - (file.text().find_last_not_of(" ,;\t\r\n") + 1)) {
  set_separators(",;\t");
}

void CsvReader::set_separators(std::string_view separators) {
  separators_ = separators;
  ends_cell_.fill(false);
  for (const unsigned char c : separators_ + "\r\n") ends_cell_[c] = true;
}

std::string_view CsvReader::read_quotation() {
  const std::string_view rest = scanner_.rest();
  std::size_t close = 0;
  // A quote in a cell is doubled, which reads as the end of one quotation and the start of the next.
  for (std::size_t open = 0; rest.substr(open).starts_with('"'); open = close + 1) {
    close = rest.find('"', open + 1);
    if (close == std::string_view::npos) scanner_.fail("a quote is not closed");
  }
  scanner_.skip(close + 1);
  const std::string_view inside = rest.substr(1, close - 1);
  if (inside.find('"') == std::string_view::npos) return inside;
  std::string& cell = unquoted_.emplace_front();
  for (std::size_t i = 0; i < inside.size(); i += inside[i] == '"' ? 2 : 1) cell += inside[i];
  return cell;
}

std::string_view CsvReader::read_cell() {
  const auto ends = [&](unsigned char c) { return ends_cell_[c]; };
  const auto is_blank = [&](char c) { return (c == ' ' || c == '\t') && !ends(c); };
  while (!scanner_.rest().empty() && is_blank(scanner_.rest().front())) scanner_.skip(1);
  const bool is_quoted = scanner_.rest().starts_with('"');
  const std::string_view quoted = is_quoted ? read_quotation() : std::string_view();
  std::string_view bare(scanner_.rest().begin(), std::ranges::find_if(scanner_.rest(), ends));
  scanner_.skip(bare.size());
  while (!bare.empty() && is_blank(bare.back())) bare.remove_suffix(1);
  if (is_quoted && !bare.empty()) scanner_.fail("{} follows a closing quote", quote(bare));
  return is_quoted ? quoted : bare;
}

bool CsvReader::read_row(std::vector<std::string_view>& cells) {
  cells.clear();
  unquoted_.clear();
  // Spreadsheets end with a row of separators for each one that was cleared.
  if (scanner_.rest().size() <= empty_tail_) return false;
  // In a file of one column, a blank line is an empty cell.
  if (separators_.empty()) {
    scanner_.skip(scanner_.rest().starts_with("\r\n") ? 2 : 1);
  } else {
    scanner_.skip(scanner_.rest().find_first_not_of(" \r\n"));
  }
  for (;; scanner_.skip(1)) {
    cells.push_back(read_cell());
    const std::string_view end = scanner_.rest().substr(0, 1);
    const bool ends_row = end.empty() || end == "\r" || end == "\n";
    if (separators_.size() > 1) set_separators(ends_row ? "" : end);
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
