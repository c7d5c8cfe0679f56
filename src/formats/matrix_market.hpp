// The Matrix Market exchange format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>
#include <vector>

#include "formats/stored_array.hpp"
#include "formats/text.hpp"

namespace plait::formats {

/// Decides by the file's `beginning_of`, and then by its extension.
bool is_matrix_market(const std::filesystem::path& path, std::string_view beginning);

/// Any kind of file as a list of entries, with the other triangle filled in. Repeats are left as they are.
struct MatrixMarket {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  bool is_complex = false;
  // Indices count from 0.
  std::vector<std::int32_t> row_indices;
  std::vector<std::int32_t> columns;
  std::vector<double> values;  ///< A complex entry has two values.
};

/// `threads` is as in Options.
MatrixMarket read_matrix_market(const TextFile& file, int threads = 1);

/// The entries on some of a file's lines, followed by their transposes if the matrix has a symmetry.
struct MatrixMarketPart {
  MatrixMarket matrix;
  bool has_symmetry = false;
  std::int64_t listed = 0;    ///< The number of entries on those lines.
  std::int64_t declared = 0;  ///< The whole file's count. The caller must check the parts' sum against it.
};

/// Reads the lines that begin in one of `parts` equal byte ranges of the file. Part 0 gets all of a dense
/// array.
MatrixMarketPart read_matrix_market_part(const TextFile& file, int part, int parts);

/// A file with a symmetry may list either triangle, or a mixture. Refuses an entry together with its
/// transpose, which would silently be doubled.
void check_one_triangle(const std::filesystem::path& path, std::span<const std::int32_t> rows,
                        std::span<const std::int32_t> columns);

/// The file as a float64 array [rows, cols], or [rows] if it has one column.
Numbers read_dense_matrix_market(const TextFile& file);

// Files are gzipped if their names end in ".gz". Numbers are the shortest that read back the same.

/// Writes compressed sparse rows. `threads` is as in Options.
void write_matrix_market(const std::filesystem::path& path, std::int64_t cols,
                         std::span<const std::int64_t> row_starts, std::span<const std::int32_t> columns,
                         const Numbers& values, int threads);
/// Writes a vector or a dense matrix.
void write_matrix_market(const std::filesystem::path& path, const Numbers& dense);

}  // namespace plait::formats
