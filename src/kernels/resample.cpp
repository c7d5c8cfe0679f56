#include "kernels/resample.hpp"

#include <algorithm>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resample.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <class T, Blending kBlending, int kVectors, class Lanes>
HWY_INLINE void blend_vectors(const Blend<T>& work, std::int64_t first, Lanes lanes) {
  const Vec<T> neutral = splat(kBlending == Blending::sum ? T{0} : -std::numeric_limits<T>::infinity());
  T* into = work.into + first;
  Vec<T> totals[kVectors];
  PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] =
      work.resumes ? load(into + v * kLanes<T>, lanes) : neutral;
  for (std::int64_t tap = 0; tap < work.taps; ++tap) {
    const T* from = work.from + work.offsets[tap] + first;
    const Vec<T> weight = splat(work.weights[tap]);
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
      const Vec<T> value = load(from + v * kLanes<T>, lanes);
      totals[v] = kBlending == Blending::sum ? hn::MulAdd(value, weight, totals[v])
                                             : at_least(hn::Mul(value, weight), totals[v]);
    }
  }
  PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) store(totals[v], into + v * kLanes<T>, lanes);
}

template <class T, Blending kBlending>
HWY_INLINE void blend_all(const Blend<T> work) {
  constexpr int kChains = 4;
  std::int64_t i = 0;
  for (; i + kChains * kLanes<T> <= work.count; i += kChains * kLanes<T>)
    blend_vectors<T, kBlending, kChains>(work, i, Whole());
  for (; i + kLanes<T> <= work.count; i += kLanes<T>) blend_vectors<T, kBlending, 1>(work, i, Whole());
  if (i == work.count) return;
  if (i > 0 && !work.resumes) return blend_vectors<T, kBlending, 1>(work, work.count - kLanes<T>, Whole());
  blend_vectors<T, kBlending, 1>(work, i, work.count - i);
}

template <class T>
void blend(const Blend<T>& work) {
  if (work.blending == Blending::sum) return blend_all<T, Blending::sum>(work);
  blend_all<T, Blending::max>(work);
}

/// Permuting a vector costs about what a gather does for each lane, so sources that lie close are permuted.
template <class T>
HWY_INLINE Vec<T> look_up(const LineFilter<T>& work, std::int64_t entry, const T* from) {
  using Index = LaneIndex<T>;
  const Vec<Index> places = load(work.sources + entry * kLanes<T>);
  const Index* span = work.spans + 2 * entry;
  if (span[1] > kLanes<T> / 2 || work.extent < kLanes<T>) return hn::GatherIndex(Tag<T>(), from, places);
  const auto from_vector = [&](Index start) PLAIT_INLINE {
    const Vec<Index> lanes = hn::And(hn::Sub(places, splat(start)), splat<Index>(kLanes<T> - 1));
    return hn::TableLookupLanes(load(from + start), hn::IndicesFromVec(Tag<T>(), lanes));
  };
  const auto last = static_cast<Index>(work.extent - kLanes<T>);
  Vec<T> values = from_vector(std::min(span[0], last));
  for (Index v = 1; v < span[1]; ++v) {
    const Index start = std::min(static_cast<Index>(span[0] + v * kLanes<T>), last);
    values =
        hn::IfThenElse(hn::RebindMask(Tag<T>(), hn::Lt(places, splat(start))), values, from_vector(start));
  }
  return values;
}

template <class T>
void pick_rows(LineFilter<T> work) {
  for (std::int64_t row = 0; row < std::ssize(work.starts); ++row) {
    T* into = work.into.at(row);
    if (row > 0 && work.starts[row] == work.starts[row - 1]) {
      copy_elements(work.into.at(row - 1), into, work.count);
      continue;
    }
    const T* from = work.from + work.starts[row];
    std::int64_t entry = 0;
    for_each_vector<T>(work.count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      store(look_up(work, entry++, from), into + i, lanes);
    });
  }
}

template <class T>
void interpolate_rows(LineFilter<T> work) {
  for (const std::int64_t start : work.starts) {
    std::int64_t entry = 0;
    for_each_vector<T>(work.count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      Vec<T> sum = splat(T{0});
      for (const std::int64_t end = entry + work.taps; entry < end; ++entry)
        sum =
            hn::MulAdd(look_up(work, entry, work.from + start), load(work.weights + entry * kLanes<T>), sum);
      store(sum, work.into.at(0, i), lanes);
    });
    work.into = work.into.from(1);
  }
}

template <class T>
void filter_line(const LineFilter<T>& work) {
  if (work.weights != nullptr) return interpolate_rows(work);
  pick_rows(work);
}

PerType<ResampleKernels> resample_table() {
  return {{kLanes<float>, blend<float>, filter_line<float>},
          {kLanes<double>, blend<double>, filter_line<double>}};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(resample_table);
PerType<ResampleKernels> resample_kernels() { return HWY_DYNAMIC_DISPATCH(resample_table)(); }

}  // namespace plait::cpu
#endif
