// Table contraction, a few rows at a time. Sums are kept as a running peak and a total relative to it.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/contraction.cpp"
#include <hwy/foreach_target.h>

#include "kernels/inference-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using L = Logs<double>;
using V = Vec<double>;
using Spaces = std::array<double*, 3>;
constexpr std::int64_t kStep = kLanes<double>;

/// The product of the terms along the row with this number.
void multiply(const TiledContraction& contraction, const Spaces& spaces, std::int64_t number, double* row) {
  std::array<std::int64_t, ops::Contraction::kMostAxes> position;
  for (std::size_t axis = 0; axis < contraction.extents.size(); ++axis) {
    position[axis] = number % contraction.extents[axis];
    number /= contraction.extents[axis];
  }
  const auto start_of = [&](const TiledContraction::Term& term) {
    const double* start = spaces[static_cast<std::size_t>(term.space)] + term.offset;
    for (std::size_t axis = 0; axis < term.strides.size(); ++axis)
      start += position[axis] * term.strides[axis];
    return start;
  };
  const auto factor = [](const TiledContraction::Term& term, V value) PLAIT_INLINE {
    return term.divides ? hn::IfThenElse(hn::Eq(value, L::impossible()), value, hn::Neg(value)) : value;
  };

  V common = L::zero();
  for (const TiledContraction::Term& term : contraction.terms) {
    if (term.is_constant) common = hn::Add(common, factor(term, splat(*start_of(term))));
  }
  const std::int64_t pitch = contraction.pitch();
  for (std::int64_t i = 0; i < pitch; i += kStep) store(common, row + i);
  for (const TiledContraction::Term& term : contraction.terms) {
    if (term.is_constant) continue;
    const double* start = start_of(term);
    const std::int32_t* offsets = term.offsets.empty() ? nullptr : term.offsets.data();
    for (std::int64_t i = 0; i < pitch; i += kStep) {
      const V value = offsets ? gather(start, offsets + i) : load(start + i);
      store(hn::Add(load(row + i), factor(term, value)), row + i);
    }
  }
}

template <ops::Semiring kSemiring>
void contract(const TiledContraction& contraction, const Spaces& spaces, std::int64_t begin, std::int64_t end,
              double* scratch) {
  const std::int64_t pitch = contraction.pitch();
  const std::int64_t rows = contraction.rows_per_result;
  const bool sums = kSemiring == ops::Semiring::sum && rows > 1;
  double* const peaks = scratch;
  double* const totals = peaks + pitch;
  double* const products = totals + pitch;
  for (std::int64_t outer = begin; outer < end; ++outer) {
    for (std::int64_t first = 0; first < rows; first += TiledContraction::kRowsAtOnce) {
      const std::int64_t count = std::min(TiledContraction::kRowsAtOnce, rows - first);
      for (std::int64_t row = 0; row < count; ++row)
        multiply(contraction, spaces, outer * rows + first + row, products + row * pitch);
      for (std::int64_t i = 0; i < pitch; i += kStep) {
        // A sum's peak stays finite, so that it can be subtracted from an impossible term.
        const V old = first > 0 ? load(peaks + i) : splat(sums ? L::Limits::lowest() : kImpossible);
        V peak = old;
        for (std::int64_t row = 0; row < count; ++row) peak = maximum(peak, load(products + row * pitch + i));
        store(peak, peaks + i);
        if (!sums) continue;
        V total = first > 0 ? hn::Mul(load(totals + i), L::exp(hn::Sub(old, peak))) : L::zero();
        for (std::int64_t row = 0; row < count; ++row)
          total = hn::Add(total, L::exp(hn::Sub(load(products + row * pitch + i), peak)));
        store(total, totals + i);
      }
    }
    for (std::int64_t i = 0; sums && i < pitch; i += kStep)
      store(hn::Add(load(peaks + i), L::log(load(totals + i))), peaks + i);

    double* const result = spaces[2] + contraction.result + outer * contraction.results;
    std::copy_n(peaks, contraction.results, result);
    for (std::int64_t i = contraction.results; i < contraction.columns; ++i)
      result[i % contraction.results] = ops::combine(kSemiring, result[i % contraction.results], peaks[i]);
  }
}

ContractKernel find_contract(ops::Semiring semiring) {
  return semiring == ops::Semiring::sum ? contract<ops::Semiring::sum> : contract<ops::Semiring::max>;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_contract);
ContractKernel contract_kernel(ops::Semiring semiring) {
  return HWY_DYNAMIC_DISPATCH(find_contract)(semiring);
}

}  // namespace plait::cpu
#endif
