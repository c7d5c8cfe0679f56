// What Gaussian elimination needs beside the matrix product.
#pragma once

#include <array>

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// The most rows of a SmallFront.
inline constexpr int kSmallFront = 48;

/// A whole front of real numbers, which is too small to repay packing and matrix products. It has one side or
/// two, as in a FrontalMatrix.
template <class T>
struct SmallFront {
  int sides;
  int summed;
  int size;
  /// Each row begins on a cache line, and has zeros from `size` to the next. A vector may be read past the
  /// last.
  std::array<Rows<T>, 2> rows;
  /// The rows and columns from `summed` on go here, in whole vectors.
  std::array<Rows<T>, 2> contribution;
  /// The share of its row's largest entry that a pivot must have, and the least that it may be.
  T threshold;
  T least_pivot;
  /// These are for the results: the inverses of the pivots, and for each side, the rows of its factor from
  /// after their diagonals, end to end, with a vector to spare.
  T* inverses;
  Rows<T> factors;
  T growth;  ///< It is raised to the largest entry in any pivot's row or column.
};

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
  /// Takes pivots from the diagonal, up to the first that is unsafe, and returns how many. It brings all the
  /// other rows up to date, and spoils what lies left of their diagonals. Null for complex numbers.
  int (*eliminate)(SmallFront<T>& front);
};
PerType<EliminationKernels> elimination_kernels(bool is_complex);

}  // namespace plait::cpu
