// A paired sum's rounding error grows with the norms of its row and column, and not with its own terms. That
// is harmless unless the row's large elements meet the column's tiny ones. So a column must be *dense*, with
// at most n tiny weights, and a row *even*: |a|_1^2 >= 2n |a|_2^2. By Cauchy and Schwarz, any n elements then
// hold under 71% of the row's magnitude, and the rest meets weights that are not tiny.
#include "kernels/paired.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/paired.cpp"
#include <hwy/foreach_target.h>

#include "kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {
// With 16 registers the tile has four rows, and loads take the time that pairing saves.
#if HWY_TARGET == HWY_AVX3

using V = Vec<float>;
constexpr std::int64_t kWidth = kPanelWidth<float>;
constexpr std::int64_t kFloats = kLanes<float>;

/// A weight is tiny if it is this far under its column's root mean square. One in 160 normal numbers is.
constexpr float kTiny = 1.0F / 128;
/// A few large weights would set the scale for all, so the mean magnitude in a dense column is at least this
/// much of its root mean square. That of normal numbers is 0.8.
constexpr float kLeastMean = 0.5F;

/// The most tiny weights in a dense column. Normal numbers exceed it in under one panel in a hundred.
float most_tiny(std::int64_t depth) { return static_cast<float>(depth) / 32 + 2; }

/// Operands are scaled to about this root mean square. It is so small that an uneven row, which is never
/// scaled down, cannot overflow in a slab of scaled weights.
constexpr float kScaledSize = 0x1p-11F;
/// An uneven row of less magnitude could underflow there, so it is divided by this.
constexpr float kFaintRow = 0x1p-60F;

// The mean squares within which no square, scale or product of two scales leaves the range of a float.
constexpr float kLeastSquare = 0x1p-100F;
constexpr float kMostRowSquare = 0x1p80F;
/// Larger weights would be scaled down so far that a small but uneven row might underflow.
constexpr float kMostColumnSquare = 0x1p16F;

/// The power of two that brings numbers of this mean square to between one and two times `kScaledSize`.
HWY_INLINE float scale_for(float mean_square) {
  const int exponent = (std::bit_cast<std::int32_t>(mean_square) >> 23) - 127;
  return kScaledSize * std::bit_cast<float>((127 - (exponent >> 1)) << 23);
}

void balance(float* panel, std::int64_t depth, float* scales) {
  const Tag<float> tag;
  const Rows<float> weights{panel, kWidth};
  const Rows<float> out{scales, kWidth};
  fill_elements(1.0F, out.at(kColumnFactors), kWidth);
  fill_elements(0.0F, out.at(kColumnTerms), (kPanelScales - kColumnTerms) * kWidth);

  V squares[kTileVectors];
  V magnitudes[kTileVectors];
  V tiny[kTileVectors];
  const auto for_each_weight = [&](const auto& visit) PLAIT_INLINE {
    for (std::int64_t k = 0; k < depth; ++k) {
      PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) visit(v, load(weights.at(k, v * kFloats)));
    }
  };
  PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) squares[v] = magnitudes[v] = tiny[v] = splat(0.0F);
  for_each_weight([&](int v, V weight) PLAIT_INLINE {
    squares[v] = hn::MulAdd(weight, weight, squares[v]);
    magnitudes[v] = hn::Add(magnitudes[v], hn::Abs(weight));
  });
  V bounds[kTileVectors];
  PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
    squares[v] = hn::Div(squares[v], splat(static_cast<float>(depth)));
    const auto is_in_range = hn::And(hn::Gt(squares[v], splat(kLeastSquare)),  //
                                     hn::Lt(squares[v], splat(kMostColumnSquare)));
    if (!hn::AllTrue(tag, hn::Or(is_in_range, hn::Eq(magnitudes[v], splat(0.0F))))) return;
    const V size = hn::Sqrt(squares[v]);
    if (!hn::AllTrue(tag,
                     hn::Ge(magnitudes[v], hn::Mul(size, splat(kLeastMean * static_cast<float>(depth))))))
      return;
    bounds[v] = hn::Mul(size, splat(kTiny));
  }
  for_each_weight([&](int v, V weight) PLAIT_INLINE {
    tiny[v] = hn::Add(tiny[v], hn::IfThenElseZero(hn::Lt(hn::Abs(weight), bounds[v]), splat(1.0F)));
  });
  float column_scales[kWidth];
  PLAIT_UNROLL for (int v = 0; v < kTileVectors; ++v) {
    if (!hn::AllTrue(tag, hn::Le(tiny[v], splat(most_tiny(depth))))) return;
    store(squares[v], column_scales + v * kFloats);
  }

  // The factor of a column of zeros is zero, so that its results are exact.
  for (std::int64_t i = 0; i < kWidth; ++i) {
    const bool is_zero = column_scales[i] == 0;
    column_scales[i] = is_zero ? 1 : scale_for(column_scales[i]);
    *out.at(kColumnFactors, i) = is_zero ? 0 : 1 / column_scales[i];
  }
  for (std::int64_t i = 0; i < kWidth; i += kFloats) {
    const V scale = load(column_scales + i);
    V terms = splat(0.0F);
    for (std::int64_t k = 0; k < depth; k += kPairedStep) {
      V scaled[kPairedStep];
      PLAIT_UNROLL for (int step = 0; step < kPairedStep; ++step) {
        scaled[step] = hn::Mul(load(weights.at(k + step, i)), scale);
        store(scaled[step], weights.at(k + step, i));
      }
      terms = hn::NegMulAdd(scaled[0], scaled[1], terms);
    }
    store(terms, out.at(kColumnTerms, i));
  }
  *out.at(kIsDense) = 1;
}

/// The sum of the lanes of `a`, that of `b`, and that of every fourth lane of `c`.
HWY_INLINE std::array<float, 4> sum_lanes(V a, V b, V c) {
  const Tag<float> tag;
  V both = hn::Add(hn::InterleaveLower(tag, a, b), hn::InterleaveUpper(tag, a, b));
  both = hn::Add(both, hn::Shuffle1032(both));
  const Tag<double> pairs;
  const V all = hn::BitCast(tag, hn::InterleaveLower(pairs, hn::BitCast(pairs, both), hn::BitCast(pairs, c)));
  const hn::Half<Tag<float>> half;
  const auto folded = hn::Add(hn::LowerHalf(half, all), hn::UpperHalf(half, all));
  const hn::Full128<float> block;
  std::array<float, 4> sums{};
  hn::StoreU(hn::Add(hn::LowerHalf(block, folded), hn::UpperHalf(block, folded)), block, sums.data());
  return sums;
}

std::int64_t scale_rows(Rows<const float> a, std::int64_t depth, bool pairs, Rows<float> into,
                        std::span<ScaledRow> rows) {
  const float least_evenness = 2 * most_tiny(depth);
  const float per_element = 1 / static_cast<float>(depth);
  std::int64_t even = 0;
  std::int64_t uneven = std::ssize(rows);
  // Measuring a band of rows before copying any lets their chains of sums overlap.
  constexpr std::int64_t kBand = 8;
  for (std::int64_t first = 0; first < std::ssize(rows); first += kBand) {
    const std::int64_t count = std::min(kBand, std::ssize(rows) - first);
    std::array<std::array<float, 4>, kBand> measures;
    for (std::int64_t r = 0; r < count; ++r) {
      const float* const row = a.at(first + r);
      V magnitudes = splat(0.0F);
      V squares = magnitudes;
      V terms = magnitudes;
      for_each_vector<float>(depth, [&](std::int64_t k, auto lanes) PLAIT_INLINE {
        const V value = load(row + k, lanes);
        magnitudes = hn::Add(magnitudes, hn::Abs(value));
        squares = hn::MulAdd(value, value, squares);
        terms = hn::MulAdd(value, hn::Shuffle2301(value), terms);
      });
      measures[r] = sum_lanes(magnitudes, squares, terms);
    }
    for (std::int64_t r = 0; r < count; ++r) {
      const auto [magnitude, square, term, unused] = measures[r];
      const float mean_square = square * per_element;
      const bool is_zero = pairs && magnitude == 0;
      const bool is_even = pairs && mean_square > kLeastSquare && mean_square < kMostRowSquare &&
                           magnitude * magnitude >= least_evenness * square;
      const float uneven_scale = magnitude < kFaintRow ? 1 / kFaintRow : 1;
      const float scale = is_even ? scale_for(mean_square) : uneven_scale;
      const std::int64_t place = is_even || is_zero ? even++ : --uneven;
      rows[place] = {static_cast<std::int32_t>(first + r), is_zero ? 0 : 1 / scale,
                     is_even ? term * scale * scale : 0};
      const float* const from = a.at(first + r);
      float* const copy = into.at(place);
      const V factor = splat(scale);
      const std::int64_t last = depth - kFloats;  // a ragged last vector overlaps
      for (std::int64_t k = 0; k < last; k += kFloats) store(hn::Mul(load(from + k), factor), copy + k);
      store(hn::Mul(load(from + last), factor), copy + last);
    }
  }
  return even;
}

HWY_INLINE void finish_rows(Rows<const float> sums, const ScaledRow* rows, std::int64_t count,
                            const ScaledResult& result) {
  const Finish<float> finish = result.finish;  // a copy that stores cannot alias
  const Rows<float> c = result.c;
  const V low = splat(finish.clamps ? finish.low : -INFINITY);
  const V high = splat(finish.clamps ? finish.high : INFINITY);
  const auto finish_vectors = [&]<int kVectors>(std::int64_t first, auto lanes) PLAIT_INLINE {
    V factors[kVectors];
    V bias[kVectors];
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
      factors[v] = load(result.scales + kColumnFactors * kWidth + first + v * kFloats);
      bias[v] = finish.bias ? load(finish.bias + first + v * kFloats, lanes) : splat(0.0F);
    }
    for (std::int64_t r = 0; r < count; ++r) {
      const ScaledRow row = rows[r];
      PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
        const std::int64_t i = first + v * kFloats;
        V sum = hn::Mul(hn::Sub(load(sums.at(r, i)), splat(row.term)), factors[v]);
        sum = hn::MulAdd(sum, splat(row.factor), bias[v]);
        if (finish.addend.data) sum = hn::Add(sum, load(finish.addend.at(row.place, i), lanes));
        store(at_most(high, at_least(low, sum)), c.at(row.place, i), lanes);
      }
    }
  };
  if (result.columns == kWidth) return finish_vectors.template operator()<kTileVectors>(0, Whole());
  for_each_vector<float>(result.columns, [&](std::int64_t first, auto lanes) PLAIT_INLINE {
    finish_vectors.template operator()<1>(first, lanes);
  });
}

void finish(Rows<const float> sums, const ScaledResult& result) {
  finish_rows(sums, result.rows.data(), std::ssize(result.rows), result);
}

/// sum += (a0 + b1) (a1 + b0). With no register to spare, compilers spill unless they are told the very
/// instructions.
HWY_INLINE void add_pair(V& sum, V a0, V a1, V b0, V b1) {
  V left;
  V right;
  asm volatile("vaddps %3, %6, %1\n\tvaddps %4, %5, %2\n\tvfmadd231ps %1, %2, %0"
               : "+v"(sum.raw), "=&v"(left.raw), "=&v"(right.raw)
               : "v"(a0.raw), "v"(a1.raw), "v"(b0.raw), "v"(b1.raw));
}

HWY_INLINE void add_product(V& sum, V a, V b) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
}

/// It pairs two vectors at a time, so that their two rows of b, the two elements of a and the two factors fit
/// beside the sums.
template <int kRows, int kVectors>
void sum_paired_tile(Rows<const float> left, const float* b, std::int64_t depth, const float* terms,
                     Prefetcher& shared_prefetcher, float* into) {
  V sums[kRows][kVectors];
  const float* a[kRows];
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
    make_opaque(a[r] = left.at(r));
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = load(terms + v * kFloats);
  }
  Prefetcher prefetcher = shared_prefetcher;
  std::int64_t k = 0;
  do {
    PLAIT_UNROLL for (int first = 0; first < kVectors; first += 2) {
      const int count = std::min(2, kVectors - first);
      asm volatile("" : "+r"(k));  // the elements of a are loaded again, since no register can keep them
      V pair[2][2];
      PLAIT_UNROLL for (int v = 0; v < count; ++v) {
        pair[v][0] = load(b + (first + v) * kFloats);
        pair[v][1] = load(b + (first + v) * kFloats + kWidth);
      }
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
        const V a0 = splat(a[r][k]);
        const V a1 = splat(a[r][k + 1]);
        PLAIT_UNROLL for (int v = 0; v < count; ++v)
            add_pair(sums[r][first + v], a0, a1, pair[v][0], pair[v][1]);
      }
    }
    PLAIT_UNROLL for (int step = 2; step < kPairedStep; ++step) {
      prefetcher.advance<2>();
      V weights[kVectors];
      PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] = load(b + step * kWidth + v * kFloats);
      PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
        const V value = splat(a[r][k + step]);
        PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) add_product(sums[r][v], value, weights[v]);
      }
    }
    b += kPairedStep * kWidth;
  } while ((k += kPairedStep) < depth);
  shared_prefetcher.next = prefetcher.next;
  PLAIT_UNROLL for (int r = 0; r < kRows; ++r) {
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) store(sums[r][v], into + r * kWidth + v * kFloats);
  }
}

/// Every size of tile, at (vectors - 1) * kTileRows + (rows - 1).
constexpr auto kPairedTiles = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array{&sum_paired_tile<kIndex % kTileRows + 1, kIndex / kTileRows + 1>...};
}(std::make_integer_sequence<int, kTileRows * kTileVectors>());

void multiply(Rows<const float> a, const float* panel, std::int64_t depth, const ScaledResult& result,
              const float* next) {
  const RowSplit split(std::ssize(result.rows), kTileRows);
  constexpr std::int64_t kRowBytes = kWidth * sizeof(float);
  Prefetcher prefetcher{reinterpret_cast<const char*>(next ? next : panel),
                        next ? (2 * kRowBytes + split.tiles - 1) / split.tiles : 0};
  const auto* tiles = &kPairedTiles[(result.columns - 1) / kFloats * kTileRows];
  const Rows<const float> addend = result.finish.addend;
  const ScaledRow* rows = result.rows.data();
  for (std::int64_t tile = 0; tile < split.tiles; ++tile) {
    const std::int64_t count = split.least_rows + (tile < split.taller_tiles ? 1 : 0);
    for (std::int64_t r = 0; r < count; ++r) {
      __builtin_prefetch(result.c.at(rows[r].place, result.columns - 1));
      if (addend.data) __builtin_prefetch(addend.at(rows[r].place, result.columns - 1));
    }
    HWY_ALIGN float sums[kTileRows * kWidth];
    tiles[count - 1](a, panel, depth, result.scales + kColumnTerms * kWidth, prefetcher, sums);
    finish_rows({sums, kWidth}, rows, count, result);
    a = a.from(count);
    rows += count;
  }
}

bool pays(std::int64_t columns, std::int64_t depth) {
  // Intel's adders share their ports with its multipliers. A smaller product would not repay the scaling of
  // its rows and results.
  return __builtin_cpu_is("amd") && columns >= 96 && depth >= 64;
}

std::optional<PairedKernels> paired_table() {
  return PairedKernels{pays, balance, scale_rows, multiply, finish};
}

#else

std::optional<PairedKernels> paired_table() { return std::nullopt; }

#endif
}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(paired_table);
std::optional<PairedKernels> paired_kernels() { return HWY_DYNAMIC_DISPATCH(paired_table)(); }

}  // namespace plait::cpu
#endif
