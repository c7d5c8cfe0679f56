// Comma-separated values, as spreadsheets, R and pandas save them.
#pragma once

#include <string>
#include <vector>

#include "formats/text.hpp"

namespace plait::formats {

/// Cells are separated by commas, semicolons or tabs: whichever the first row has first.
class CsvReader {
 public:
  /// `file` must outlive this.
  explicit CsvReader(const TextFile& file) : scanner_(file) {}

  /// Reads the next row. Returns false at the end.
  bool read_row(std::vector<std::string>& cells);
  /// It is at the end of that row.
  const Scanner& scanner() const { return scanner_; }

 private:
  std::string read_cell();

  Scanner scanner_;
  std::string ends_ = ",;\t\r\n";  // of a cell
};

/// `text` as one cell, in quotes if it needs them.
std::string csv_cell(std::string_view text);

}  // namespace plait::formats
