#pragma once

#include "kernels/kernels.hpp"
#include "ops/sparse.hpp"

namespace plait::cpu {

/// Where columns are scattered, the elements of x are prefetched this many entries ahead, which covers the
/// latency of memory.
inline constexpr std::int64_t kEntriesAhead = 128;

template <class T>
struct SparseMatrix {
  const ops::SlicedPattern* pattern;
  const T* slots;
  const std::int32_t* repeats;
  /// So many of `far`, and of `long_columns`, may be read ahead. For a list that is not scattered, none.
  std::int64_t scattered_far;
  std::int64_t scattered_long;
};

/// The pieces of long rows are multiplied first, and each block then adds up those of its rows.
template <class T>
struct SparseKernels {
  /// Pieces [first, end) times a vector, each to its own element of `sums`.
  void (*pieces_times_vector)(const SparseMatrix<T>& matrix, std::int64_t first, std::int64_t end, const T* x,
                              T* sums);
  /// `y` is the block's part of the result.
  void (*block_times_vector)(const SparseMatrix<T>& matrix, std::int64_t block, const T* x,
                             const T* piece_sums, T* y);

  // These multiply a block of `width` columns instead of a vector.
  void (*pieces_times_rows)(const SparseMatrix<T>& matrix, std::int64_t first, std::int64_t end,
                            Rows<const T> x, std::int64_t width, Rows<T> sums);
  void (*block_times_rows)(const SparseMatrix<T>& matrix, std::int64_t block, Rows<const T> x,
                           std::int64_t width, Rows<const T> piece_sums, Rows<T> y);

  /// The rows of blocks [first, end) of a BSR matrix times a vector. `y` is the whole result.
  void (*bsr_times_vector)(const ops::BlockPattern& pattern, std::int64_t first, std::int64_t end,
                           const T* values, const T* x, T* y);
};
PerType<SparseKernels> sparse_kernels();

}  // namespace plait::cpu
