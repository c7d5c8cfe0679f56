#include "sparse/solvers/criterion.hpp"

#include "graph/front_end.hpp"
#include "ops/indexing.hpp"
#include "sparse/matrix/clusters.hpp"

namespace plait::sparse {
namespace {

/// Rounding x and forming a residual leave less than this many epsilons of a row's terms.
constexpr double kRoundingUnits = 3;
/// A row is allowed a little more, so that one which is not corrected is sure to pass.
constexpr double kAllowedUnits = 4;

/// For each row, the greatest of `sizes` in its field, over the greatest of all.
Value shares_of_fields(const Value& sizes, const Value& fields) {
  Program& program = sizes.program();
  const Tensor zeros = sizes.number(0).tensor().broadcast_to({kMostFields + 1, 1});
  const Tensor peaks = graph::apply(program, std::make_shared<ops::Scatter>(ops::Function::maximum),
                                    {zeros, fields.tensor(), sizes.tensor().reshape({-1, 1})});
  const Value shares = ratio(sizes.with(gather(program, peaks.flatten(), fields.tensor())), peak(sizes));
  return max(shares, sizes.number(1 / kWidestSpread));
}

}  // namespace

Criterion::Criterion(Scales scales, const Value& b, const Value& rtol, std::int64_t unknowns)
    : scales_(std::move(scales)),
      b_(b),
      rtol_(rtol),
      root_n_(b.number(std::sqrt(static_cast<double>(unknowns)))),
      size_(Norm(of_free_rows(scales_.rows * load())).value()),
      loosest_(max(size_ / scales_.rows, abs(b))),
      tightened_(loosest_ *
                 of_free_rows(max(scales_.rows / scales_.softest, b.number(1) / scales_.contrast), 1)),
      b_norm_(Norm(b).value()),
      shares_(filled(b, 1)) {}

Value Criterion::with_fixed_values(const Value& x0, const Map& matrix) const {
  if (!scales_.fixed) return x0;
  // With no load the other unknowns are zero, and no tolerance is small enough to show it.
  const Value x = where(is_nonzero(size_), x0, x0.number(0));
  return x + *scales_.fixed * (b_ - matrix(x));
}

Criterion::Verdict Criterion::judge(const Value& x, const Value& residual) {
  const Value one = x.number(1);
  const Value terms = scales_.magnitudes(abs(x)) + abs(b_);

  // Only an x that meets the tolerances so far says anything of the sizes of its smaller parts.
  const Value is_met = Norm(residual * weights_for(tightened_ * shares_, terms)).value() <= rtol_;
  const Value scaled_terms = of_free_rows(scales_.rows * terms);
  const Value all_terms = Norm(scaled_terms).value();
  const Value least =
      (scales_.fields ? shares_of_fields(scaled_terms, *scales_.fields) : one) / scales_.spread;
  const Value shares = min(max(ratio(scaled_terms, all_terms) * root_n_, least), shares_);
  const Value is_reweighted = is_met & (x.number(2) < peak(shares_ / shares));
  shares_ = where(is_reweighted, shares, shares_);

  const Value unit = epsilon_for(x) * terms;
  const Value rounding = x.number(kRoundingUnits) * unit + least_normal_for(x);
  const Value bound = Norm((abs(residual) + rounding) / max(loosest_, least_normal_for(x))).value();
  return {Norm(residual * weights_for(min(tightened_ * shares_, b_norm_), terms)).value(),
          rtol_ < bound,
          weights_for(tightened_ * shares_, terms) * where(is_nonzero(size_), size_, one),
          is_reweighted,
          where(abs(residual) <= rounding, x.number(0), residual),
          noise_like(x) * unit};
}

Value Criterion::is_stiff() const {
  return b_.number(stiff_contrast(b_.tensor().dtype())) < scales_.contrast;
}

Value Criterion::is_stable(const Value& x, const Value& correction) const {
  const auto size = [&](const Value& vector) { return peak(of_free_rows(vector / scales_.columns)); };
  return size(correction) <= x.number(most_uncertainty(x.tensor().dtype())) * size(x);
}

Value Criterion::weights_for(const Value& tolerances, const Value& terms) const {
  const Value one = b_.number(1);
  const Value rounding = terms * ratio(b_.number(kAllowedUnits) * epsilon_for(b_), rtol_);
  // The norm adds up the squares of all the rows that are at their rounding errors.
  const Value is_limited = where(tolerances < rounding * root_n_, one, b_.number(0));
  const Value allowed = min(rounding * norm(is_limited), loosest_);
  return one / max(max(tolerances, allowed), least_normal_for(b_));
}

Value Criterion::of_free_rows(const Value& vector, double otherwise) const {
  return scales_.fixed ? where(is_nonzero(*scales_.fixed), vector.number(otherwise), vector) : vector;
}

Value Criterion::load() const {
  return scales_.fixed ? abs(b_) + scales_.magnitudes(abs(*scales_.fixed * b_)) : abs(b_);
}

}  // namespace plait::sparse
