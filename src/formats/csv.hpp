// Comma-separated values, as spreadsheets, R and pandas save them.
#pragma once

#include <array>
#include <forward_list>
#include <string>
#include <vector>

#include "formats/text.hpp"

namespace plait::formats {

/// Cells are separated by commas, semicolons or tabs: whichever the first row has first.
class CsvReader {
 public:
  /// `file` must outlive this.
  explicit CsvReader(const TextFile& file);

  /// Reads the next row, whose cells last until the next call. Returns false once only separators and blanks
  /// are left.
  bool read_row(std::vector<std::string_view>& cells);
  /// It is at the end of that row.
  const Scanner& scanner() const { return scanner_; }

 private:
  void set_separators(std::string_view separators);
  std::string_view read_quotation();
  std::string_view read_cell();

  Scanner scanner_;
  std::size_t empty_tail_;  // the bytes after the last value
  std::string separators_;
  std::forward_list<std::string> unquoted_;  // the row's cells that had doubled quotes
  std::array<bool, 256> ends_cell_{};        // by character
};

/// `text` as one cell, in quotes if it needs them.
std::string csv_cell(std::string_view text);

}  // namespace plait::formats
