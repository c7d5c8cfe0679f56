// The test of convergence for a system that may be badly scaled, as part of a solver's program.
#pragma once

#include "sparse/solvers/scales.hpp"

namespace plait::sparse {

/// Gives each equation a tolerance of its own, in its own units. That is the least of
/// - rtol |b|;
/// - its part of the same in the equilibrated system;
/// - less than that, if the row is stiffer than its neighbours, or its terms are small beside other rows'.
/// The first and the last give way to the rounding error of the row's terms. The second never does.
class Criterion {
 public:
  /// `unknowns` are those of all ranks.
  Criterion(Scales scales, const Value& b, const Value& rtol, std::int64_t unknowns);

  const Scales& scales() const { return scales_; }

  /// The first guess, changed to meet the rows that only fix a value. No method then has to find those.
  Value with_fixed_values(const Value& x0, const Map& matrix) const;

  struct Verdict {
    Value error;  ///< To be held against rtol.
    /// Whether rounding in the residual may have hidden that the equilibrated system is not met.
    Value is_in_doubt;
    /// The weights of the norm in which to reduce the residual.
    Value weights;
    /// Whether those have just been changed, so that earlier residuals do not compare.
    Value is_reweighted;
    /// The residual, but for zeros where it is only rounding. A stiff row's rounding would swamp the rest.
    Value excess;
    /// A random sample of what rounding adds to the residual.
    Value rounding_errors;
  };
  Verdict judge(const Value& x, const Value& residual);

  /// Whether some rows are so stiff that their rounding errors might move x, which no residual would show.
  /// Then x must also be `stable` under the correction for `Verdict::rounding_errors`.
  Value is_stiff() const;
  Value is_stable(const Value& x, const Value& correction) const;

 private:
  /// The inverses of `tolerances`, once those allow for the rounding of `terms`.
  Value weights_for(const Value& tolerances, const Value& terms) const;
  /// `vector`, but for `otherwise` in the rows that only fix a value.
  Value of_free_rows(const Value& vector, double otherwise = 0) const;
  /// The magnitudes of b, with those of the fixed values' terms.
  Value load() const;

  Scales scales_;
  Value b_;
  Value rtol_;
  Value root_n_;
  Value size_;  // of the equilibrated load
  // Each row's tolerance over rtol: in the equilibrated system, and then with the contrast.
  Value loosest_;
  Value tightened_;
  Value b_norm_;
  Variable shares_;  // of each row's terms in those of a typical row, as far as x has shown them
};

}  // namespace plait::sparse
