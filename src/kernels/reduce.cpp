// Reductions. The order of each sum depends only on its length.
#include <algorithm>
#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/reduce.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using Kind = ops::Reduce::Kind;

template <class T, Kind kKind>
struct Reducer {
  static constexpr T kInfinity = std::numeric_limits<T>::infinity();
  static constexpr T kNeutral = std::array<T, 4>{0, 1, kInfinity, -kInfinity}[static_cast<int>(kKind)];
  /// Independent chains, to hide the latency of each step.
  static constexpr int kChains = 4;

  static HWY_INLINE Vec<T> combine(Vec<T> a, Vec<T> b) {
    if constexpr (kKind == Kind::sum) return hn::Add(a, b);
    if constexpr (kKind == Kind::product) return hn::Mul(a, b);
    if constexpr (kKind == Kind::min) return minimum(a, b);
    if constexpr (kKind == Kind::max) return maximum(a, b);
  }

  /// Combines the lanes in pairs, which takes few steps.
  template <class D, class Combine>
  static HWY_INLINE T of_lanes(D /*d*/, hn::Vec<D> lanes, [[maybe_unused]] const Combine& with) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (hn::MaxLanes(D()) > 1) {
      const hn::Half<D> half;
      return of_lanes(half, with(hn::LowerHalf(half, lanes), hn::UpperHalf(half, lanes)), with);
    }
#endif
    return hn::GetLane(lanes);
  }

  /// Calls `take(chain, vector)` with all the elements of a row, and with neutral ones after them.
  template <class Take>
  static HWY_INLINE void for_each_in_row(const T* row, std::int64_t count, const Take& take) {
    std::int64_t i = 0;
    for (; i + kChains * kLanes<T> <= count; i += kChains * kLanes<T>) {
      PLAIT_UNROLL for (int c = 0; c < kChains; ++c) take(c, load(row + i + c * kLanes<T>));
    }
    for (; i + kLanes<T> <= count; i += kLanes<T>) take(0, load(row + i));
    if (i < count)
      take(1, hn::IfThenElse(hn::FirstN(Tag<T>(), count - i), load_part(Tag<T>(), row + i, count - i),
                             splat(kNeutral)));
  }

  static HWY_INLINE T of_row(const T* row, std::int64_t count) {
    constexpr bool kIsExtreme = kKind == Kind::min || kKind == Kind::max;
    const auto with = [](auto a, auto b) PLAIT_INLINE {
      if constexpr (kKind == Kind::sum) return hn::Add(a, b);
      if constexpr (kKind == Kind::product) return hn::Mul(a, b);
      if constexpr (kKind == Kind::min) return hn::Min(a, b);
      if constexpr (kKind == Kind::max) return hn::Max(a, b);
    };
    Vec<T> chains[kChains];
    PLAIT_UNROLL for (Vec<T>& chain : chains) chain = splat(kNeutral);
    // The processor's own min and max may drop a NaN. A sum of magnitudes is NaN only if there is one.
    Vec<T> sums[kChains];
    PLAIT_UNROLL for (Vec<T>& sum : sums) sum = splat<T>(0);
    for_each_in_row(row, count, [&](int c, Vec<T> x) PLAIT_INLINE {
      chains[c] = with(chains[c], x);
      if constexpr (kIsExtreme) sums[c] = hn::Add(sums[c], hn::Abs(x));
    });
    const Vec<T> sum = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
    if (kIsExtreme && !hn::AllFalse(Tag<T>(), hn::IsNaN(sum))) return std::numeric_limits<T>::quiet_NaN();
    return of_lanes(Tag<T>(), with(with(chains[0], chains[1]), with(chains[2], chains[3])), with);
  }

  static void along_rows(Rows<const T> from, T* into, std::int64_t stride, std::int64_t rows,
                         std::int64_t columns) {
    for (std::int64_t row = 0; row < rows; ++row) into[row * stride] = of_row(from.at(row), columns);
  }

  static void across_rows(Rows<const T> from, T* into, std::int64_t rows, std::int64_t columns) {
    fill_elements(kNeutral, into, columns);
    std::int64_t row = 0;
    for (; row + kChains <= rows; row += kChains) {
      for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
        const auto at = [&](int r) PLAIT_INLINE { return load(from.at(row + r, i), lanes); };
        store(combine(load(into + i, lanes), combine(combine(at(0), at(1)), combine(at(2), at(3)))), into + i,
              lanes);
      });
    }
    for (; row < rows; ++row) {
      for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
        store(combine(load(into + i, lanes), load(from.at(row, i), lanes)), into + i, lanes);
      });
    }
  }
};

/// A long line's extreme is found a block at a time, so that only one block is read again.
constexpr std::int64_t kSearchedBlock = 8192;

/// `kKind` is min or max. Both ways find the extremes first, and then look for them.
template <class T, Kind kKind>
void find_positions(Strided<const T> lines, std::int64_t count, std::int64_t length,
                    Rows<std::int64_t> into) {
  using Index = hwy::MakeSigned<T>;
  const Tag<T> floats;
  const Tag<Index> ints;
  // If a line has a NaN then so is its extreme, which nothing equals.
  const auto is_found = [](Vec<T> x, Vec<T> extreme)
                            PLAIT_INLINE { return hn::Or(hn::Eq(x, extreme), hn::IsNaN(x)); };
  if (lines.column_stride == 1) {
    for (std::int64_t i = 0; i < count; ++i) {
      const T* line = lines.data + i * lines.row_stride;
      T best = Reducer<T, kKind>::of_row(line, std::min(length, kSearchedBlock));
      std::int64_t at = 0;
      for (std::int64_t block = kSearchedBlock; block < length && !std::isnan(best);
           block += kSearchedBlock) {
        const T next = Reducer<T, kKind>::of_row(line + block, std::min(length - block, kSearchedBlock));
        if (kKind == Kind::min ? next >= best : next <= best) continue;
        best = next;
        at = block;
      }
      const Vec<T> extreme = splat(best);
      while (at + kLanes<T> < length && hn::AllFalse(floats, is_found(load(line + at), extreme)))
        at += kLanes<T>;
      const Vec<T> near =
          at + kLanes<T> <= length ? load(line + at) : load_part(floats, line + at, length - at);
      *into.at(i) = at + hn::FindFirstTrue(floats, is_found(near, extreme));
    }
    return;
  }
  std::array<T, kPositionLines> extremes{};
  std::array<Index, kPositionLines> positions{};
  const Rows<const T> rows{lines.data, lines.column_stride};
  Reducer<T, kKind>::across_rows(rows, extremes.data(), length, count);
  for (auto row = static_cast<Index>(length - 1); row >= 0; --row) {
    for_each_vector<T>(count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      const auto found = hn::RebindMask(ints, is_found(load(rows.at(row, i), lanes), load(&extremes[i])));
      store(hn::IfThenElse(found, splat(row), load(&positions[i])), &positions[i]);
    });
  }
  for (std::int64_t i = 0; i < count; ++i) *into.at(i) = positions[i];
}

PerType<PositionKernel> position_tables(Kind kind) {
  if (kind == Kind::argmin) return {{find_positions<float, Kind::min>}, {find_positions<double, Kind::min>}};
  return {{find_positions<float, Kind::max>}, {find_positions<double, Kind::max>}};
}

template <Kind kKind>
PerType<ReduceKernels> tables() {
  using Single = Reducer<float, kKind>;
  using Double = Reducer<double, kKind>;
  return {{Single::along_rows, Single::across_rows}, {Double::along_rows, Double::across_rows}};
}

PerType<ReduceKernels> reduce_tables(Kind kind) {
  switch (kind) {
    case Kind::product: return tables<Kind::product>();
    case Kind::min: return tables<Kind::min>();
    case Kind::max: return tables<Kind::max>();
    default: return tables<Kind::sum>();
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(reduce_tables);
PerType<ReduceKernels> reduce_kernels(ops::Reduce::Kind kind) {
  return HWY_DYNAMIC_DISPATCH(reduce_tables)(kind);
}

HWY_EXPORT(position_tables);
PerType<PositionKernel> position_kernels(ops::Reduce::Kind kind) {
  return HWY_DYNAMIC_DISPATCH(position_tables)(kind);
}

}  // namespace plait::cpu
#endif
