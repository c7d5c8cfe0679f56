#pragma once

#include "ops/messages.hpp"

namespace plait::ops {

/// Each factor's table times its cavities, normalised. The graph's factors must all be tables with values of
/// their own, and the result has the layout of those. A case that is not active gets zeros.
/// (the variables' marginals, messages, beliefs, active) -> (the factors' marginals, scratch)
class FactorMarginals final : public MessageOp {
 public:
  using MessageOp::MessageOp;

  /// A factor with at most one variable of several states is in no Group, and has that variable's marginals.
  /// Calls `visit(entry, state)` for each entry of such factors. The state is -1 if there is no such
  /// variable.
  template <class Visit>
  void for_each_ungrouped(const Visit& visit) const {
    const FactorList& factors = *graph()->factors;
    const auto is_open = [&](std::int32_t variable) { return factors.states(variable) > 1; };
    factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      if (std::ranges::count_if(factor.scope, is_open) > 1) return;
      const auto open = std::ranges::find_if(factor.scope, is_open);
      if (open == factor.scope.end()) return visit(factors.offset_of(factor), -1);
      for (std::int32_t state = 0; state < factors.states(*open); ++state)
        visit(factors.offset_of(factor) + state, factors.first_state(*open) + state);
    });
  }

  std::string name() const override { return "factor-marginals"; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;
};

}  // namespace plait::ops
