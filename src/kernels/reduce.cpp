// Reductions. The order of each sum depends only on its length.
#include <limits>
#include <optional>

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

  /// The least or the greatest of a long row, unless it may hold a NaN, which the processor's own instruction
  /// would drop.
  static HWY_INLINE std::optional<T> finite_extreme(const T* row, std::int64_t count) {
    constexpr std::int64_t kStep = kChains * kLanes<T>;
    Vec<T> chains[kChains];
    Vec<T> sums[kChains];
    PLAIT_UNROLL for (int c = 0; c < kChains; ++c) chains[c] = sums[c] =
        load(row + count - kStep + c * kLanes<T>);
    const auto better = [](Vec<T> a, Vec<T> b)
                            PLAIT_INLINE { return kKind == Kind::min ? hn::Min(a, b) : hn::Max(a, b); };
    for (std::int64_t i = 0; i + kStep < count; i += kStep) {
      PLAIT_UNROLL for (int c = 0; c < kChains; ++c) {
        const Vec<T> x = load(row + i + c * kLanes<T>);
        chains[c] = better(chains[c], x);
        sums[c] = hn::Add(sums[c], x);
      }
    }
    if (!hn::AllFalse(Tag<T>(), hn::IsNaN(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])))))
      return std::nullopt;
    const Vec<T> best = better(better(chains[0], chains[1]), better(chains[2], chains[3]));
    return hn::GetLane(kKind == Kind::min ? hn::MinOfLanes(Tag<T>(), best) : hn::MaxOfLanes(Tag<T>(), best));
  }

  static HWY_INLINE T of_row(const T* row, std::int64_t count) {
    if constexpr (kKind == Kind::min || kKind == Kind::max) {
      const std::optional<T> extreme =
          count >= kChains * kLanes<T> ? finite_extreme(row, count) : std::nullopt;
      if (extreme) return *extreme;
    }
    Vec<T> chains[kChains];
    PLAIT_UNROLL for (Vec<T>& chain : chains) chain = splat(kNeutral);
    std::int64_t i = 0;
    for (; i + kChains * kLanes<T> <= count; i += kChains * kLanes<T>) {
      PLAIT_UNROLL for (int c = 0; c < kChains; ++c) chains[c] =
          combine(chains[c], load(row + i + c * kLanes<T>));
    }
    for (; i + kLanes<T> <= count; i += kLanes<T>) chains[0] = combine(chains[0], load(row + i));

    Vec<T> total = splat(kNeutral);  // the same in every lane
    if (i > 0) {
      T lanes[kLanes<T>];
      store(combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])), lanes);
      PLAIT_UNROLL for (const T lane : lanes) total = combine(total, splat(lane));
    }
    for (; i < count; ++i) total = combine(total, splat(row[i]));
    return hn::GetLane(total);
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
      const Vec<T> extreme = splat(Reducer<T, kKind>::of_row(line, length));
      std::int64_t at = 0;
      while (at + kLanes<T> <= length && hn::AllFalse(floats, is_found(load(line + at), extreme)))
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
