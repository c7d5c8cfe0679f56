// Ops that move elements in ways that a view cannot.
#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

class Concat final : public ir::Op {
 public:
  explicit Concat(int axis) : axis_(axis) {}

  int axis() const { return axis_; }

  /// Where each operand of `instr`, an Eval of this op, goes in its result.
  std::vector<ir::Layout> places(const ir::Instr& instr) const;

  std::string name() const override { return "concat"; }
  Fields fields() const override { return {{"axis", axis_}}; }
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return axis == axis_ ? Reach() : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;

 private:
  int axis_;
};

/// Picks positions along `axis` of its first operand. The second has them as int64: a vector, or else
/// one position for each element of the result, whose other extents are those of the first.
class Gather final : public ir::Op {
 public:
  explicit Gather(int axis) : axis_(axis) {}

  int axis() const { return axis_; }

  /// The indices, as one for each element of a result of that `shape`.
  ir::Layout spread(const ir::Layout& indices, const Shape& shape) const;

  std::string name() const override { return "gather"; }
  Fields fields() const override { return {{"axis", axis_}}; }
  std::vector<Type> infer(Types operands) const override;
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  int axis_;
};

}  // namespace plait::ops
