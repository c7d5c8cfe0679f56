// Plain compressed rows in float64, for set-up on the host.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/sliced_pattern.hpp"

namespace plait::sparse {

class Workers;

/// The columns of each row ascend, with no repeats.
struct HostMatrix {
  std::int64_t cols = 0;
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> columns{};
  std::vector<double> values{};

  std::int64_t rows() const { return std::ssize(starts) - 1; }
  std::int64_t entries() const { return std::ssize(columns); }
  ops::CsrPattern pattern() const { return {cols, starts, columns}; }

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
};

/// The rows of each part in turn.
HostMatrix stacked(std::vector<HostMatrix> parts);

HostMatrix transposed(const HostMatrix& a);

/// Multiplies each column by its factor.
void scale_columns(HostMatrix& a, std::span<const double> factors);

HostMatrix multiply(const HostMatrix& a, const HostMatrix& b);

/// y = Ax.
void multiply(const HostMatrix& a, std::span<const double> x, std::span<double> y, const Workers& workers);

/// Zero where the pattern has no entry.
std::vector<double> diagonal_of(const HostMatrix& a);

/// The largest magnitude in each row, or 1 if that is 0.
std::vector<double> row_scales(const HostMatrix& a);

/// Whether mirrored entries differ by no more than `tolerance` times the scale of their rows.
bool is_symmetric(const HostMatrix& a, double tolerance);

/// Whether no two have different signs, and none is zero.
bool has_one_sign(std::span<const double> values);

/// Each entry x + iy of a complex matrix becomes the block [x -y; y x]. `values` holds an x and a y for each.
HostMatrix real_equivalent(const ops::CsrPattern& pattern, std::span<const double> values);

}  // namespace plait::sparse
