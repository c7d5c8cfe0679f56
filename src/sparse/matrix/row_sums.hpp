#pragma once

#include <algorithm>
#include <utility>

#include "sparse/matrix/host_matrix.hpp"

namespace plait::sparse {

/// One row of a sparse matrix while its terms are added up, in any order (Gustavson).
class RowSums {
 public:
  explicit RowSums(std::int64_t cols) : sums_(cols), is_found_(cols), found_(cols + 1) {}

  void add(std::int32_t column, double value) { add_terms(1, std::span(&column, 1), &value); }

  /// Adds a multiple of a row of `matrix`, and returns its length.
  std::int64_t add_row(double factor, const HostMatrix& matrix, std::int64_t row) {
    const std::span<const std::int32_t> columns = matrix.pattern().row(row);
    add_terms(factor, columns, matrix.values.data() + matrix.starts[row]);
    return std::ssize(columns);
  }

  /// Calls `visit(column, sum)` for each entry, in the order in which they first came, and starts a new row.
  template <class Visit>
  void drain(const Visit& visit) {
    for (const std::int32_t column : std::span(found_).first(std::exchange(count_, 0))) {
      is_found_[column] = 0;
      visit(column, std::exchange(sums_[column], 0));
    }
  }

  /// Makes this the next row of `matrix`, and starts a new one.
  void append_to(HostMatrix& matrix) {
    std::sort(found_.begin(), found_.begin() + count_);
    drain([&](std::int32_t column, double sum) { matrix.add(column, sum); });
    matrix.end_row();
  }

 private:
  void add_terms(double factor, std::span<const std::int32_t> columns, const double* values) {
    double* const sums = sums_.data();
    std::uint16_t* const is_found = is_found_.data();
    std::int32_t* next = found_.data() + count_;
    for (const std::int32_t column : columns) {
      *next = column;  // with no branch, which would often be mispredicted
      next += 1 - std::exchange(is_found[column], 1);
      sums[column] += factor * *values++;
    }
    count_ = next - found_.data();
  }

  std::vector<double> sums_;
  std::vector<std::uint16_t> is_found_;  // not bytes, which might alias anything
  std::vector<std::int32_t> found_;
  std::int64_t count_ = 0;
};

}  // namespace plait::sparse
