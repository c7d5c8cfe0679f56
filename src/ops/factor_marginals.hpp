#pragma once

#include "ops/messages.hpp"

namespace plait::ops {

/// Each factor's table times its cavities, normalised. The graph's factors must all be tables with values of
/// their own, and the result has the layout of those. A case that is not active gets zeros.
/// (the variables' marginals, messages, beliefs, active) -> (the factors' marginals, scratch)
class FactorMarginals final : public MessageOp {
 public:
  using MessageOp::MessageOp;

  std::string name() const override { return "factor-marginals"; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;
};

}  // namespace plait::ops
