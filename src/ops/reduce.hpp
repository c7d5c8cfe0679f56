// Ops that work along one axis. Front ends merge several axes into one with views.
#pragma once

#include <cmath>

#include "ops/reference.hpp"

namespace plait::ops {

/// Reduces `axis` to extent 1.
class Reduce final : public ir::Op {
 public:
  enum class Kind : std::uint8_t { sum, product, min, max, argmin, argmax };

  Reduce(Kind kind, int axis) : kind_(kind), axis_(axis) {}

  Kind kind() const { return kind_; }
  int axis() const { return axis_; }
  /// The term that changes no total, as a number that converts to it.
  static double identity(Kind kind, DType dtype);

  std::string name() const override;
  Fields fields() const override { return {{"axis", axis_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  bool finds_position() const { return kind_ == Kind::argmin || kind_ == Kind::argmax; }

  Kind kind_;
  int axis_;
};

class Softmax final : public ir::Op {
 public:
  explicit Softmax(int axis) : axis_(axis) {}

  int axis() const { return axis_; }

  std::string name() const override { return "softmax"; }
  Fields fields() const override { return {{"axis", axis_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return axis == axis_ ? Reach::padded(-HUGE_VAL, axis) : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;

 private:
  int axis_;
};

}  // namespace plait::ops
