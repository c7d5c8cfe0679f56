// Table contraction, a few rows at a time. Sums are kept as a running peak and a total relative to it.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/contraction.cpp"
#include "kernels/contraction.hpp"

#include <hwy/foreach_target.h>

#include "kernels/inference-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using L = Logs<double>;
using V = Vec<double>;
using Spaces = std::array<double*, 3>;
using Space = ops::Contraction::Space;
using Term = TiledContraction::Term;
constexpr std::int64_t kStep = kLanes<double>;

/// Goes through the rows of a contraction, and knows where each term begins in the current one.
class RowCursor {
 public:
  HWY_INLINE RowCursor(const TiledContraction& contraction, std::int64_t row, std::int64_t* starts)
      : contraction_(&contraction), starts_(starts) {
    std::ranges::transform(contraction.terms, starts, &Term::offset);
    for (std::size_t axis = 0; axis < contraction.extents.size(); ++axis) {
      position_[axis] = 0;
      if (row == 0) continue;
      move(axis, row % contraction.extents[axis]);
      row /= contraction.extents[axis];
    }
  }

  HWY_INLINE const std::int64_t* starts() const { return starts_; }

  HWY_INLINE void advance() {
    for (std::size_t axis = 0; axis < contraction_->extents.size(); ++axis) {
      if (position_[axis] + 1 < contraction_->extents[axis]) return move(axis, 1);
      move(axis, -position_[axis]);
    }
  }

 private:
  HWY_INLINE void move(std::size_t axis, std::int64_t steps) {
    const std::size_t terms = contraction_->terms.size();
    const std::int64_t* const strides = contraction_->strides.data() + axis * terms;
    for (std::size_t term = 0; term < terms; ++term) starts_[term] += steps * strides[term];
    position_[axis] += steps;
  }

  const TiledContraction* contraction_;
  std::int64_t* starts_;
  std::array<std::int64_t, ops::Contraction::kMostAxes> position_;  // NOLINT(*-member-init): it is long
};

HWY_INLINE V factor_of(const Term& term, V value) {
  return term.divides ? hn::IfThenElse(hn::Eq(value, L::impossible()), value, hn::Neg(value)) : value;
}

/// The product of the terms along one row, for one case.
void multiply(const TiledContraction& contraction, const Spaces& spaces, const std::int64_t* starts,
              double* row) {
  const auto start_of = [&](const Term& term) {
    return spaces[static_cast<std::size_t>(term.space)] + starts[&term - contraction.terms.data()];
  };
  V common = L::zero();
  for (const Term& term : contraction.terms) {
    if (term.is_constant) common = hn::Add(common, factor_of(term, splat(*start_of(term))));
  }
  const std::int64_t pitch = contraction.pitch();
  for (std::int64_t i = 0; i < pitch; i += kStep) store(common, row + i);
  for (const Term& term : contraction.terms) {
    if (term.is_constant) continue;
    const double* const start = start_of(term);
    const std::int32_t* const offsets = contraction.offsets_of(term);
    for (std::int64_t i = 0; i < pitch; i += kStep) {
      const V value = offsets != nullptr ? gather(start, offsets + i) : load(start + i);
      store(hn::Add(load(row + i), factor_of(term, value)), row + i);
    }
  }
}

/// The same for interleaved cases, which share only the tables. It adds in the same order.
void multiply_cases(const TiledContraction& contraction, const Spaces& spaces, const std::int64_t* starts,
                    double* row) {
  const auto value_of = [&](const Term& term, std::int64_t offset, std::int64_t lane) PLAIT_INLINE {
    const double* const space = spaces[static_cast<std::size_t>(term.space)];
    const std::int64_t at = starts[&term - contraction.terms.data()] + offset;
    return factor_of(
        term, term.space == Space::tables ? splat(space[at]) : load(space + at * kInterleavedCases + lane));
  };
  const std::int64_t columns = contraction.columns;
  for (std::int64_t lane = 0; lane < kInterleavedCases; lane += kStep, row += kStep) {
    V common = L::zero();
    for (const Term& term : contraction.terms) {
      if (term.is_constant) common = hn::Add(common, value_of(term, 0, lane));
    }
    for (std::int64_t i = 0; i < columns; ++i) store(common, row + i * kInterleavedCases);
    for (const Term& term : contraction.terms) {
      if (term.is_constant) continue;
      const std::int32_t* const offsets = contraction.offsets_of(term);
      for (std::int64_t i = 0; i < columns; ++i) {
        double* const product = row + i * kInterleavedCases;
        store(hn::Add(load(product), value_of(term, offsets != nullptr ? offsets[i] : i, lane)), product);
      }
    }
  }
}

template <ops::Semiring kSemiring>
void contract(const TiledContraction& contraction, const Spaces& spaces, std::int64_t cases,
              std::int64_t begin, std::int64_t end, double* scratch) {
  const std::int64_t pitch = contraction.pitch(cases);
  const std::int64_t columns = contraction.columns * cases;
  const std::int64_t results = contraction.results * cases;
  const std::int64_t rows = contraction.rows_per_result;
  const bool sums = kSemiring == ops::Semiring::sum && (rows > 1 || columns > results);
  double* const peaks = scratch;
  double* const totals = peaks + pitch;
  double* const products = totals + pitch;
  RowCursor cursor(contraction, begin * rows,
                   reinterpret_cast<std::int64_t*>(products + TiledContraction::kRowsAtOnce * pitch));
  for (std::int64_t outer = begin; outer < end; ++outer) {
    for (std::int64_t first = 0; first < rows; first += TiledContraction::kRowsAtOnce) {
      const std::int64_t count = std::min(TiledContraction::kRowsAtOnce, rows - first);
      for (std::int64_t row = 0; row < count; ++row, cursor.advance())
        (cases > 1 ? multiply_cases : multiply)(contraction, spaces, cursor.starts(), products + row * pitch);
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

    // The columns that share a result are combined last.
    double* const result = spaces[2] + contraction.result * cases + outer * results;
    for_each_vector<double>(results, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      V peak = load(peaks + i);
      for (std::int64_t j = i + results; j < i + columns; j += results) peak = maximum(peak, load(peaks + j));
      if (sums) {
        V total = columns > results ? L::zero() : load(totals + i);
        for (std::int64_t j = i; columns > results && j < i + columns; j += results)
          total = hn::MulAdd(load(totals + j), L::exp(hn::Sub(load(peaks + j), peak)), total);
        peak = hn::Add(peak, L::log(total));
      }
      store(peak, result + i, lanes);
    });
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
