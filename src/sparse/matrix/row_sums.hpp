#pragma once

#include <algorithm>
#include <utility>

#include "sparse/matrix/host_matrix.hpp"
#include "sparse/matrix/small_blocks.hpp"

namespace plait::sparse {

/// Copies distinct columns in ascending order.
void sort_columns(std::span<const std::int32_t> columns, std::int32_t* into);

/// One row of a sparse matrix while its terms are added up, in any order (Gustavson).
template <class Size = One>
class RowSums {
 public:
  /// An entry has `size` numbers.
  explicit RowSums(std::int64_t cols, Size size = {})
      : size_(size), sums_(cols * size, 0), is_found_(cols), found_(cols + 1) {}

  /// The entry in a column, which the row then has.
  double* operator[](std::int32_t column) {
    count_ = note(column, found_.data() + count_) - found_.data();
    return &sums_[std::int64_t{column} * size_];
  }

  /// All the entries, for a caller that knows the row's columns, and leaves zeros there again.
  double* unlisted() { return sums_.data(); }

  /// Adds the block `factor` times a row of `matrix`, and returns the row's length. The extents are those of
  /// `add_product`.
  [[gnu::always_inline]] std::int64_t add_row(int height, int depth, int width, const double* factor,
                                              const HostMatrix& matrix, std::int64_t row) {
    const std::int64_t first = matrix.starts[row];
    const std::int64_t end = matrix.starts[row + 1];
    const double* block = matrix.values.data() + first * depth * width;
    std::int32_t* next = found_.data() + count_;
    for (const std::int32_t column : std::span(matrix.columns).subspan(first, end - first)) {
      next = note(column, next);
      add_product(height, depth, width, factor, block, &sums_[std::int64_t{column} * size_]);
      block += depth * width;
    }
    count_ = next - found_.data();
    return end - first;
  }

  /// Calls `visit(column, sum)` for each entry, in the order in which they first came, and starts a new row.
  template <class Visit>
  void drain(const Visit& visit) {
    for (const std::int32_t column : std::span(found_).first(std::exchange(count_, 0))) {
      double* const sum = &sums_[std::int64_t{column} * size_];
      visit(column, static_cast<const double*>(sum));
      is_found_[column] = 0;
      std::fill_n(sum, int{size_}, 0);
    }
  }

  /// Makes this the next row of `matrix`, and starts a new one.
  void append_to(HostMatrix& matrix) {
    const std::int64_t first = matrix.entries();
    matrix.resize(first + count_);
    sort_columns(std::span(found_).first(std::exchange(count_, 0)), matrix.columns.data() + first);
    double* into = matrix.values.data() + first * size_;
    for (const std::int32_t column : std::span(matrix.columns).subspan(first)) {
      is_found_[column] = 0;
      for (int i = 0; i < size_; ++i) *into++ = std::exchange(sums_[std::int64_t{column} * size_ + i], 0);
    }
    matrix.end_row();
  }

 private:
  std::int32_t* note(std::int32_t column, std::int32_t* next) {
    *next = column;  // with no branch, which would often be mispredicted
    return next + 1 - std::exchange(is_found_[column], 1);
  }

  Size size_;
  RawVector<double> sums_;
  std::vector<std::uint16_t> is_found_;  // not bytes, which might alias anything
  RawVector<std::int32_t> found_;
  std::int64_t count_ = 0;
};

}  // namespace plait::sparse
