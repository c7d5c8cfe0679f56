// The register tile of a matrix product, for any arithmetic. It is compiled once for each instruction set.
#if defined(PLAIT_KERNELS_TILE_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_TILE_INL_HPP_
#undef PLAIT_KERNELS_TILE_INL_HPP_
#else
#define PLAIT_KERNELS_TILE_INL_HPP_
#endif

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// Walks through memory that will be needed soon, a little on each step of a tile.
struct Prefetcher {
  const char* next;
  std::int64_t step;

  /// With few tiles, `kRows` rows of a wide panel pass several lines, and the hardware does not fetch those
  /// that are left out. This covers them all for three tiles or more.
  template <int kRows>
  HWY_INLINE void advance() {
    constexpr int kLines = (kRows * kPanelWidth<float> * sizeof(float) / 64 + 2) / 3;
    PLAIT_UNROLL for (int line = 0; line < kLines; ++line)
        __builtin_prefetch(next + 64 * line, 0, 2);  // to the second-level cache
    next += step;
  }
};

/// Rows are split evenly among tiles, since a last tile of one or two would wait on the latency of its sums.
struct RowSplit {
  RowSplit(std::int64_t rows, std::int64_t most_rows)
      : tiles((rows + most_rows - 1) / most_rows), least_rows(rows / tiles), taller_tiles(rows % tiles) {}

  std::int64_t tiles;
  std::int64_t least_rows;
  std::int64_t taller_tiles;
};

/// Sets `sums` to the products of the next rows of `left` with the panels `b`, and moves `left` past those
/// rows. The rows of a panel are `b_step` apart.
///
/// An Arithmetic has lanes of the type `Lane`, and panels of `Weight`. It gives `load(weights)` and
/// `multiply_add(sum, left, right)`. A lane may hold several numbers, which are then that much of the depth.
template <class Arithmetic, int kUnroll, int kRows, int kVectors, class T = Arithmetic::Lane>
HWY_INLINE void sum_tile(Vec<T> (&sums)[kRows][kVectors], Rows<const T>& left,
                         Rows<const typename Arithmetic::Weight> b, std::int64_t depth,
                         Prefetcher& shared_prefetcher, std::int64_t b_step = kPanelWidth<T>) {
  const T* a[kRows];
  const T* next_a = left.data;
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r, next_a += left.pitch) {
    make_opaque(next_a);
    a[r] = next_a;
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = splat(T{0});
  }
  left.data = next_a;

  const auto accumulate = [&](std::int64_t k) PLAIT_INLINE {
    Vec<T> weights[kVectors];
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
        Arithmetic::load(b.at(v / kTileVectors, v % kTileVectors * kLanes<T>));
    PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
      const Vec<T> value = splat(a[r][k]);
      PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) Arithmetic::multiply_add(sums[r][v], value, weights[v]);
    }
    b.data += b_step;
  };
  Prefetcher prefetcher = shared_prefetcher;
  std::int64_t k = 0;
  for (; k <= depth - kUnroll; make_opaque(k += kUnroll)) {
    PLAIT_UNROLL for (int step = 0; step < kUnroll; ++step) {
      if (step % 2 == 0) prefetcher.advance<std::min(kUnroll, 2)>();
      accumulate(k + step);
    }
  }
  if constexpr (kUnroll > 1) {
    for (; k < depth; make_opaque(++k)) accumulate(k);
  }
  shared_prefetcher.next = prefetcher.next;
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
