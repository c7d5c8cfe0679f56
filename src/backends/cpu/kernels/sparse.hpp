#pragma once

#include "backends/cpu/kernels/kernels.hpp"
#include "ops/sliced_pattern.hpp"

namespace plait::cpu {

template <class T>
struct SparseMatrix {
  const ops::SlicedPattern* pattern;
  const T* slots;
};

/// The pieces of long rows are multiplied first, and each block then adds up those of its rows.
template <class T>
struct SparseKernels {
  /// Pieces [first, end) times a vector, each to its own element of `sums`.
  void (*pieces_times_vector)(SparseMatrix<T> matrix, std::int64_t first, std::int64_t end, const T* x,
                              T* sums);
  /// `y` is the block's part of the result.
  void (*block_times_vector)(SparseMatrix<T> matrix, std::int64_t block, const T* x, const T* piece_sums,
                             T* y);

  // Likewise, with `width` columns.
  void (*pieces_times_rows)(SparseMatrix<T> matrix, std::int64_t first, std::int64_t end, Rows<const T> x,
                            std::int64_t width, Rows<T> sums);
  void (*block_times_rows)(SparseMatrix<T> matrix, std::int64_t block, Rows<const T> x, std::int64_t width,
                           Rows<const T> piece_sums, Rows<T> y);
};
PerType<SparseKernels> sparse_kernels();

}  // namespace plait::cpu
