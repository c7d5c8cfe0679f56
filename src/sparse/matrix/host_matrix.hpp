// Plain compressed rows in float64, for set-up on the host.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "base/raw_vector.hpp"
#include "ops/sliced_pattern.hpp"
#include "plait/array.hpp"
#include "sparse/matrix/workers.hpp"

namespace plait::sparse {

/// The columns of each row ascend, with no repeats. An entry is a scalar, or for multigrid a small dense
/// block in row-major order. Only functions that say so take blocks.
struct HostMatrix {
  std::int64_t cols = 0;
  std::vector<std::int64_t> starts{0};
  RawVector<std::int32_t> columns{};
  RawVector<double> values{};
  int height = 1;
  int width = 1;

  int block_size() const { return height * width; }
  const double* block(std::int64_t entry) const { return &values[entry * block_size()]; }
  HostMatrix without_rows() const { return {.cols = cols, .height = height, .width = width}; }
  std::int64_t rows() const { return std::ssize(starts) - 1; }
  std::int64_t entries() const { return std::ssize(columns); }
  ops::CsrPattern pattern() const { return {cols, starts, columns}; }

  /// Zero where the pattern has no entry.
  double at(std::int64_t row, std::int64_t column) const {
    const std::span<const std::int32_t> own = pattern().row(row);
    const auto found = std::ranges::lower_bound(own, column);
    return found != own.end() && *found == column ? values[starts[row] + (found - own.begin())] : 0;
  }

  /// Calls `visit(column, value)` for each entry of a row.
  template <class Visit>
  void for_each_in(std::int64_t row, const Visit& visit) const {
    for (std::int64_t at = starts[row], end = starts[row + 1]; at < end; ++at) visit(columns[at], values[at]);
  }

  // A matrix is built row by row.
  void add(std::int64_t column, double value) {
    columns.push_back(static_cast<std::int32_t>(column));
    values.push_back(value);
  }
  void end_row() { starts.push_back(entries()); }
  void reserve(std::int64_t row_count, std::int64_t entry_count);
  /// New entries are unset.
  void resize(std::int64_t entry_count) {
    columns.resize(entry_count);
    values.resize(entry_count * block_size());
  }
};

/// Makes a matrix like `form` on all threads. `append(part, first, end)` appends those rows to an empty
/// matrix. Room for `entries` in all is set aside, and costs nothing unless it is used.
HostMatrix by_rows(const HostMatrix& form, std::int64_t rows, std::int64_t entries, const Workers& workers,
                   const std::function<void(HostMatrix&, std::int64_t, std::int64_t)>& append);

/// The first pass of a stable counting sort of entries into `rows`, where each worker has those between two
/// `cuts`. Sets the `starts` of `count` rows, and returns for each worker where its first entry of each goes.
std::vector<RawVector<std::int64_t>> places_in_rows(std::span<const std::int32_t> rows, std::int64_t count,
                                                    std::span<const std::int64_t> cuts,
                                                    std::vector<std::int64_t>& starts,
                                                    const Workers& workers);

/// It takes blocks.
HostMatrix transposed(const HostMatrix& a, const Workers& workers = Workers(1));

/// Multiplies each column by its factor.
void scale_columns(HostMatrix& a, std::span<const double> factors);

/// a + factor b, on the union of their patterns.
HostMatrix add(const HostMatrix& a, double factor, const HostMatrix& b, const Workers& workers);

/// y = Ax. It takes blocks.
void multiply(const HostMatrix& a, std::span<const double> x, std::span<double> y, const Workers& workers);

/// Zero where the pattern has no entry. The diagonal begins in the column `offset`.
std::vector<double> diagonal_of(const HostMatrix& a, std::int64_t offset = 0);

/// The largest magnitude in each row, or 1 if that is 0.
std::vector<double> row_scales(const HostMatrix& a);

/// Appends two rows for each of `pattern`, in which an entry x + iy becomes the block [x -y; y x]. `values`
/// holds an x and a y for each, where the pattern's starts say.
void append_real_equivalent(HostMatrix& real, const ops::CsrPattern& pattern, const Array& values);

}  // namespace plait::sparse
