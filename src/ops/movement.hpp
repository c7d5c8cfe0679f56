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
  void evaluate(Views operands, Views results) const override;

 private:
  int axis_;
};

/// Picks positions along `axis` of its first operand. The second lists them: a vector of int64.
class Gather final : public ir::Op {
 public:
  explicit Gather(int axis) : axis_(axis) {}

  int axis() const { return axis_; }

  std::string name() const override { return "gather"; }
  Fields fields() const override { return {{"axis", axis_}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  int axis_;
};

}  // namespace plait::ops
