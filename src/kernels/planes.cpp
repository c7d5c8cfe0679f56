#include "kernels/planes.hpp"

#include <algorithm>

#include "kernels/fetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/planes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

template <class T, int kFeatures>
void sum_features(const ShiftedSum<T> work) {
  // The sums, a tap's vectors and its weight must fit the registers.
  constexpr int kVectors = (kFeatures + 1) * kPlaneVectors < kRegisters ? kPlaneVectors : kPlaneVectors / 2;
  for (std::int64_t i = 0; i < work.count; i += kVectors * kLanes<T>) {
    Vec<T> sums[kFeatures][kVectors];
    PLAIT_UNROLL for (int n = 0; n < kFeatures * kVectors; ++n) sums[n / kVectors][n % kVectors] =
        splat(T{0});
    const T* weights = work.weights.data;
    for (const std::int64_t offset : work.offsets) {
      Vec<T> values[kVectors];
      PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) values[v] =
          load(work.from + offset + i + v * kLanes<T>);
      PLAIT_UNROLL for (int f = 0; f < kFeatures; ++f) {
        const Vec<T> weight = splat(weights[f]);
        PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) multiply_add<T>(sums[f][v], values[v], weight);
      }
      weights += work.weights.pitch;
    }
    PLAIT_UNROLL for (int n = 0; n < kFeatures * kVectors; ++n) {
      store(sums[n / kVectors][n % kVectors], work.into.at(n / kVectors, i + n % kVectors * kLanes<T>));
    }
  }
}

template <class T>
void weighted_sum(const ShiftedSum<T>& work) {
  static_assert(kPlaneFeatures == 4);
  switch (work.features) {
    case 1: return sum_features<T, 1>(work);
    case 2: return sum_features<T, 2>(work);
    case 3: return sum_features<T, 3>(work);
    default: return sum_features<T, 4>(work);
  }
}

template <class T, bool kTakesMax>
void pool_taps(const ShiftedSum<T>& shared_work) {
  const ShiftedSum<T> work = shared_work;  // a copy that stores cannot alias
  for (std::int64_t i = 0; i < work.count; i += kPlaneVectors * kLanes<T>) {
    Vec<T> totals[kPlaneVectors];
    PLAIT_UNROLL for (int v = 0; v < kPlaneVectors; ++v) totals[v] =
        load(work.from + work.offsets[0] + i + v * kLanes<T>);
    for (const std::int64_t offset : work.offsets.subspan(1)) {
      PLAIT_UNROLL for (int v = 0; v < kPlaneVectors; ++v) {
        const Vec<T> value = load(work.from + offset + i + v * kLanes<T>);
        totals[v] = kTakesMax ? maximum(value, totals[v]) : hn::Add(value, totals[v]);
      }
    }
    PLAIT_UNROLL for (int v = 0; v < kPlaneVectors; ++v) store(totals[v], work.into.data + i + v * kLanes<T>);
  }
}

template <class T>
void finish_plane(const PlaneFinish<T>& shared_work) {
  const PlaneFinish<T> work = shared_work;
  Finish<T> rest = work.finish;
  const Vec<T> bias = splat(rest.bias != nullptr ? *rest.bias : -T{0});
  rest.bias = nullptr;
  // A ragged last vector overlaps the one before, unless that would add twice an addend that is also the
  // result.
  const bool overlaps = work.columns >= kLanes<T> && rest.addend.data == nullptr;
  for (std::int64_t row = 0; row < work.rows; ++row) {
    const auto finish_vector = [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      Vec<T> value = load(work.from.at(row, i));
      if (work.row_divisors != nullptr) {
        value = hn::Div(value, hn::Max(hn::Mul(load(work.column_divisors + i), splat(work.row_divisors[row])),
                                       splat(T{1})));
      }
      store(apply(rest, hn::Add(value, bias), row, i, lanes), work.into.at(row, i), lanes);
    };
    if (!overlaps) {
      for_each_vector<T>(work.columns, finish_vector);
      continue;
    }
    for (std::int64_t i = 0; i < work.columns; i += kLanes<T>)
      finish_vector(std::min(i, work.columns - kLanes<T>), Whole());
  }
}

template <class T>
void add_line(const T* from, T* into, std::int64_t count) {
  for_each_vector<T>(count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    fetch_early(from + i,
                count * std::int64_t{sizeof(T)});  // the next line, which will be added after other streams
    store(hn::Add(load(from + i, lanes), load(into + i, lanes)), into + i, lanes);
  });
}

template <class T>
void scan_columns(Rows<const T> from, Rows<T> into, std::int64_t rows, std::int64_t columns, bool adds,
                  double* totals) {
  fill_elements(adds ? 0.0 : 1.0, totals, columns);
  const hn::Rebind<T, Tag<double>> narrow;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* x = from.at(row);
    T* y = into.at(row);
    std::int64_t i = 0;
    for (; i + kLanes<double> <= columns; i += kLanes<double>) {
      Vec<double> total;
      if constexpr (std::is_same_v<T, double>) {
        total = load(x + i);
      } else {
        total = hn::PromoteTo(Tag<double>(), hn::LoadU(narrow, x + i));
      }
      total = adds ? hn::Add(load(totals + i), total) : hn::Mul(load(totals + i), total);
      store(total, totals + i);
      if constexpr (std::is_same_v<T, double>) {
        store(total, y + i);
      } else if constexpr (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128) {
        // There DemoteTo saturates, where a cast overflows to infinity.
        for (std::int64_t j = i; j < i + kLanes<double>; ++j) y[j] = static_cast<T>(totals[j]);
      } else {
        hn::StoreU(hn::DemoteTo(narrow, total), narrow, y + i);
      }
    }
    for (; i < columns; ++i) y[i] = static_cast<T>(totals[i] = adds ? totals[i] + x[i] : totals[i] * x[i]);
  }
}

template <class T>
PlaneKernels<T> plane_table() {
  return {kLanes<T>,       weighted_sum<T>, pool_taps<T, false>, pool_taps<T, true>,
          finish_plane<T>, add_line<T>,     scan_columns<T>};
}

PerType<PlaneKernels> plane_tables() { return {plane_table<float>(), plane_table<double>()}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(plane_tables);
PerType<PlaneKernels> plane_kernels() { return HWY_DYNAMIC_DISPATCH(plane_tables)(); }

}  // namespace plait::cpu
#endif
