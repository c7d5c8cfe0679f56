#include "kernels/normalize.hpp"

#include <algorithm>

#include "kernels/fetch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/normalize.cpp"
#include <hwy/foreach_target.h>

#include "kernels/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

/// Rows that go through each pass together, so that the latency of one's sum hides behind the next.
constexpr std::int64_t kGroup = 4;

/// Combines `term(first, lanes)` for each vector of `count` elements, in four independent chains.
template <class Term, class Combine>
HWY_INLINE Floats fold(std::int64_t count, float neutral, const Term& term, const Combine& combine) {
  constexpr std::int64_t kStep = kLanes<float>;
  Floats chains[4];
  PLAIT_UNROLL for (Floats& chain : chains) chain = splat(neutral);
  std::int64_t i = 0;
  for (; i + 4 * kStep <= count; i += 4 * kStep) {
    PLAIT_UNROLL for (int c = 0; c < 4; ++c) chains[c] = combine(chains[c], term(i + c * kStep, Whole()));
  }
  Floats total = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  for (; i + kStep <= count; i += kStep) total = combine(total, term(i, Whole()));
  if (i == count) return total;
  return combine(total,
                 hn::IfThenElse(hn::FirstN(Tag<float>(), count - i), term(i, count - i), splat(neutral)));
}

/// Returns the sum in every lane.
template <class Term>
HWY_INLINE Floats sum_of(std::int64_t count, const Term& term) {
  const auto add = [](Floats a, Floats b) PLAIT_INLINE { return hn::Add(a, b); };
  return hn::SumOfLanes(Tag<float>(), fold(count, 0, term, add));
}

/// Returns the maximum in every lane. It may pass over a NaN.
template <class Term>
HWY_INLINE Floats peak_of(std::int64_t count, const Term& term) {
  const auto max = [](Floats a, Floats b) PLAIT_INLINE { return hn::Max(a, b); };
  return hn::MaxOfLanes(Tag<float>(), fold(count, -INFINITY, term, max));
}

/// Prefetches the same place in the next group of rows. Exponentials leave memory idle, and the other passes
/// wait for it.
HWY_INLINE void fetch_ahead(const float* place, std::int64_t pitch) {
  fetch_early(place, kGroup * pitch * std::int64_t{sizeof(float)});
}

template <bool kQuick>
void softmax(const SoftmaxRows& shared_work) {
  const SoftmaxRows work = shared_work;  // a copy that stores cannot alias
  for (std::int64_t first = 0; first < work.rows; first += kGroup) {
    const std::int64_t count = std::min(kGroup, work.rows - first);
    Floats statistics[kGroup];
    const auto scores_of = [&](std::int64_t row) PLAIT_INLINE {
      return [x = work.from.at(row), bias = work.bias.from(row).data, &work](std::int64_t i,
                                                                             auto lanes) PLAIT_INLINE {
        return hn::MulAdd(load(x + i, lanes), splat(work.scale), bias ? load(bias + i, lanes) : splat(0.0F));
      };
    };
    for (std::int64_t r = 0; r < count; ++r) statistics[r] = peak_of(work.columns, scores_of(first + r));
    // A NaN, or a peak that is infinite, makes the sum NaN, and with it the whole row.
    for (std::int64_t r = 0; r < count; ++r) {
      const float* x = work.from.at(first + r);
      float* y = work.into.at(first + r);
      const Floats peak = statistics[r];
      const auto score = scores_of(first + r);
      const Floats sum = sum_of(work.columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
        const Floats shifted = hn::Sub(score(i, lanes), peak);
        const Floats power =
            kQuick ? quick_exp2(hn::Mul(shifted, splat(std::numbers::log2e_v<float>))) : exp(shifted);
        store(power, y + i, lanes);
        fetch_ahead(x + i, work.from.pitch);
        fetch_ahead(y + i, work.into.pitch);
        return power;
      });
      statistics[r] = hn::Div(splat(1.0F), sum);
    }
    for (std::int64_t r = 0; r < count; ++r) {
      float* y = work.into.at(first + r);
      const Floats share = statistics[r];
      for_each_vector<float>(work.columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
        store(hn::Mul(load(y + i, lanes), share), y + i, lanes);
      });
      if (work.clears_nan && std::isnan(hn::GetLane(share))) fill_elements(0.0F, y, work.columns);
    }
  }
}

void norm(const NormRows& shared_work) {
  const NormRows work = shared_work;
  const Floats length = splat(static_cast<float>(work.columns));
  for (std::int64_t row = 0; row < work.rows; ++row) {
    const float* x = work.from.at(row);
    float* y = work.into.at(row);
    const auto element = [&](std::int64_t i, auto lanes) PLAIT_INLINE { return load(x + i, lanes); };
    const Floats mean = work.centers ? hn::Div(sum_of(work.columns, element), length) : splat(0.0F);
    // The mean comes off first: the mean square less the squared mean would cancel.
    const Floats squares = sum_of(work.columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      const Floats centered = hn::Sub(element(i, lanes), mean);
      return hn::Mul(centered, centered);
    });
    const Floats factor =
        hn::Div(splat(1.0F), hn::Sqrt(hn::Add(hn::Div(squares, length), splat(work.epsilon))));
    for_each_vector<float>(work.columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      Floats value = hn::Mul(hn::Sub(element(i, lanes), mean), factor);
      if (work.scale) value = hn::Mul(value, load(work.scale + i, lanes));
      if (work.bias) value = hn::Add(value, load(work.bias + i, lanes));
      store(value, y + i, lanes);
    });
  }
}

void log_softmax(Rows<const float> from, Rows<float> into, std::int64_t rows, std::int64_t columns) {
  // A sum is taken a chunk at a time, so that its error does not grow with the length of a vocabulary.
  constexpr std::int64_t kChunk = 4096;
  for (std::int64_t first = 0; first < rows; first += kGroup) {
    const std::int64_t count = std::min(kGroup, rows - first);
    Floats peaks[kGroup];
    std::array<float, kGroup> sums{};
    for (std::int64_t r = 0; r < count; ++r) {
      const float* x = from.at(first + r);
      peaks[r] =
          peak_of(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE { return load(x + i, lanes); });
    }
    // A NaN, or a peak that is infinite, makes the sum NaN, and with it the whole row.
    for (std::int64_t r = 0; r < count; ++r) {
      const Floats peak = peaks[r];
      for (std::int64_t start = 0; start < columns; start += kChunk) {
        const float* x = from.at(first + r, start);
        sums[r] += hn::GetLane(sum_of(std::min(kChunk, columns - start),
                                      [&](std::int64_t i, auto lanes)
                                          PLAIT_INLINE { return exp(hn::Sub(load(x + i, lanes), peak)); }));
      }
    }
    for (float& sum : std::span(sums).first(count)) sum = std::log(sum);
    for (std::int64_t r = 0; r < count; ++r) {
      const Floats peak = peaks[r];
      const Floats logarithm = splat(sums[r]);
      const float* x = from.at(first + r);
      float* y = into.at(first + r);
      for_each_vector<float>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
        store(hn::Sub(hn::Sub(load(x + i, lanes), peak), logarithm), y + i, lanes);
      });
    }
  }
}

void moments(Rows<const float> from, std::int64_t rows, std::int64_t columns, float* into) {
  const Floats count = splat(static_cast<float>(rows));
  const auto squared = [](Floats x, Floats mean)
                           PLAIT_INLINE { return hn::Mul(hn::Sub(x, mean), hn::Sub(x, mean)); };
  if (columns == 1) {
    const auto element = [&](std::int64_t i, auto lanes) PLAIT_INLINE { return load(from.data + i, lanes); };
    const Floats mean = hn::Div(sum_of(rows, element), count);
    into[0] = hn::GetLane(mean);
    into[1] = hn::GetLane(sum_of(
        rows, [&](std::int64_t i, auto lanes) PLAIT_INLINE { return squared(element(i, lanes), mean); }));
    return;
  }
  for_each_vector<float>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    Floats mean = splat(0.0F);
    Floats squares = splat(0.0F);
    for (std::int64_t row = 0; row < rows; ++row) mean = hn::Add(mean, load(from.at(row, i), lanes));
    mean = hn::Div(mean, count);
    for (std::int64_t row = 0; row < rows; ++row)
      squares = hn::Add(squares, squared(load(from.at(row, i), lanes), mean));
    store(mean, into + i, lanes);
    store(squares, into + columns + i, lanes);
  });
}

NormalizeKernels normalize_table() { return {softmax<false>, softmax<true>, norm, log_softmax, moments}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(normalize_table);
NormalizeKernels normalize_kernels() { return HWY_DYNAMIC_DISPATCH(normalize_table)(); }

}  // namespace plait::cpu
#endif
