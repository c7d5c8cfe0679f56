#pragma once

#include "ops/window.hpp"

namespace plait::ops {

/// A depthwise convolution, and a pointwise one of its result, which is never stored.
///
/// The operands are those of the first, and then those of the second but for its input.
class Separable final : public ir::Op {
 public:
  Separable(Conv depthwise, Conv pointwise)
      : depthwise_(std::move(depthwise)), pointwise_(std::move(pointwise)) {}

  /// Whether they make one, where the first has `channels` and `features`.
  static bool can_join(const Conv& first, std::int64_t channels, std::int64_t features, const Conv& second);

  const Conv& depthwise() const { return depthwise_; }
  const Conv& pointwise() const { return pointwise_; }
  /// What to add to the slot of an operand of the pointwise convolution.
  std::size_t slot_shift() const { return depthwise_.epilogue().operand_count() - 1; }

  std::string name() const override { return "separable"; }
  Fields fields() const override {
    return {{"depthwise", depthwise_.fields()}, {"pointwise", pointwise_.fields()}};
  }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override {
    return operand > slot_shift() && pointwise_.epilogue().is_residual(operand - slot_shift());
  }
  void evaluate(Views operands, Views results) const override;

 private:
  std::vector<Type> pointwise_operands(Types operands) const;

  Conv depthwise_;
  Conv pointwise_;
};

}  // namespace plait::ops
