// What Gaussian elimination needs beside the matrix product.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// Counts and pitches are of real numbers. A complex one is its real part and then its imaginary part.
template <class T>
struct EliminationKernels {
  /// The largest magnitude.
  T (*largest)(const T* numbers, std::int64_t count);
  /// Subtracts `factors[i]` times `pivot_row` from each row i. `columns` fill whole cache lines.
  void (*subtract_multiples)(const T* pivot_row, const T* factors, Rows<T> into, std::int64_t rows,
                             std::int64_t columns);
  /// Packs rows into the panels of a GemmBlock, and fills the last vector of each row with zeros. A complex
  /// row is followed by i times itself, so that a real product with complex rows is their complex product.
  void (*pack)(Rows<const T> from, Rows<T> panels, std::int64_t rows, std::int64_t columns);
  /// Adds element (i, j) of `from`, for j >= i, to the row `places[i] + row_shift` and the column
  /// `places[j] + column_shift` of `into`, whose rows begin on cache lines. The places ascend, and count
  /// whole elements. It may read a vector past a row's end, and spoil the cache line left of the diagonal.
  void (*extend_add)(Rows<const T> from, std::int64_t rows, std::span<const int> places, Rows<T> into,
                     int row_shift, int column_shift);
};
PerType<EliminationKernels> elimination_kernels(bool is_complex);

}  // namespace plait::cpu
