#include <iterator>

#include "base/element.hpp"
#include "base/write_file.hpp"
#include "formats/gzip.hpp"
#include "formats/matrix_market.hpp"

namespace plait::formats {
namespace {

std::string banner(std::string_view format, const Numbers& numbers) {
  return fmt::format("%%MatrixMarket matrix {} {} general\n", format,
                     numbers.is_complex ? "complex" : "real");
}

/// Appends one number, and the end of the line.
void append_number(std::string& text, const Numbers& numbers, std::int64_t index) {
  const auto part = [&](std::int64_t at) {
    return load_as<double>(numbers.array.dtype(), numbers.array.data(), at);
  };
  if (numbers.is_complex) {
    fmt::format_to(std::back_inserter(text), "{} {}\n", part(2 * index), part(2 * index + 1));
  } else {
    fmt::format_to(std::back_inserter(text), "{}\n", part(index));
  }
}

void write_text(const std::filesystem::path& path, const std::string& text) {
  to_lower(path.extension().string()) == ".gz" ? write_file(path, {gzip(text)}) : write_file(path, {text});
}

}  // namespace

void write_matrix_market(const std::filesystem::path& path, std::int64_t cols,
                         std::span<const std::int64_t> row_starts, std::span<const std::int32_t> columns,
                         const Numbers& values) {
  std::string text =
      banner("coordinate", values) + fmt::format("{} {} {}\n", row_starts.size() - 1, cols, columns.size());
  for (std::size_t row = 1; row < row_starts.size(); ++row) {
    for (std::int64_t at = row_starts[row - 1]; at < row_starts[row]; ++at) {
      fmt::format_to(std::back_inserter(text), "{} {} ", row, std::int64_t{columns[at]} + 1);
      append_number(text, values, at);
    }
  }
  write_text(path, text);
}

void write_matrix_market(const std::filesystem::path& path, const Numbers& dense) {
  const Shape shape = dense.shape();
  const std::int64_t cols = shape.size() > 1 ? shape[1] : 1;
  std::string text = banner("array", dense) + fmt::format("{} {}\n", shape.at(0), cols);
  for (std::int64_t column = 0; column < cols; ++column) {
    for (std::int64_t row = 0; row < shape[0]; ++row) append_number(text, dense, row * cols + column);
  }
  write_text(path, text);
}

}  // namespace plait::formats
