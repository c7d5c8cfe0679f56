// Statistics of the lines of a tensor, which a kernel can find in fewer passes than their primitives take.
#pragma once

#include "ops/fused.hpp"

namespace plait::ops {

/// From [batch, channels, pixels] to [batch, channels, 2]: each channel's mean and variance.
class Moments final : public Fused {
 public:
  std::string name() const override { return "moments"; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;
};

/// The logarithm of the softmax along `axis`.
class LogSoftmax final : public Fused {
 public:
  explicit LogSoftmax(int axis) : axis_(axis) {}

  int axis() const { return axis_; }

  std::string name() const override { return "log softmax"; }
  Fields fields() const override { return {{"axis", axis_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return axis == axis_ ? Reach::padded(-HUGE_VAL, axis) : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  int axis_;
};

}  // namespace plait::ops
