// Ops for which the order of the elements matters: running totals, sorting and scattering.
#pragma once

#include "ops/fused.hpp"

namespace plait::ops {

/// Each element of the result is the sum or product of the operand's along `axis`, up to and including its
/// own.
class Scan final : public ir::Op {
 public:
  Scan(Reduce::Kind kind, int axis) : kind_(kind), axis_(axis) {}

  Reduce::Kind kind() const { return kind_; }
  int axis() const { return axis_; }

  std::string name() const override { return kind_ == Reduce::Kind::sum ? "running_sum" : "running_product"; }
  Fields fields() const override { return {{"axis", axis_}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;

 private:
  Reduce::Kind kind_;
  int axis_;
};

/// The first `count` positions along `axis` in a stable sort, as int64. NaN is larger than any number.
class Sort final : public ir::Op {
 public:
  Sort(int axis, std::int64_t count, bool descending) : axis_(axis), count_(count), descending_(descending) {}

  int axis() const { return axis_; }
  bool is_descending() const { return descending_; }

  std::string name() const override { return "sort"; }
  Fields fields() const override { return {{"axis", axis_}, {"count", count_}, {"descending", descending_}}; }
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  int axis_;
  std::int64_t count_;
  bool descending_;
};

/// The elements along `axis` in the order that Sort gives, which is quicker to find without their positions.
class SortValues final : public Fused {
 public:
  SortValues(int axis, bool descending) : axis_(axis), descending_(descending) {}

  int axis() const { return axis_; }
  bool is_descending() const { return descending_; }

  std::string name() const override { return "sort values"; }
  Fields fields() const override { return {{"axis", axis_}, {"descending", descending_}}; }
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  int axis_;
  bool descending_;
};

/// Its first operand, a matrix, after each row of the third has gone in turn to the row that the second
/// names: a vector of int64, as for Gather. The result may be the first operand itself, which is then not
/// copied.
class Scatter final : public ir::Op {
 public:
  /// A row replaces the one that was there, or is combined with it by a function of two arguments.
  explicit Scatter(std::optional<Function> combine = {}) : combine_(combine) {}

  std::optional<Function> combine() const { return combine_; }

  std::string name() const override { return "scatter"; }
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override { return operand == 0; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  std::optional<Function> combine_;
};

/// The operand's bits, as another type of the same size.
class Reinterpret final : public ir::Op {
 public:
  explicit Reinterpret(DType dtype) : dtype_(dtype) {}

  std::string name() const override { return "reinterpret"; }
  Fields fields() const override { return {{"dtype", dtype_}}; }
  std::vector<Type> infer(Types operands) const override;
  bool can_fail() const override { return false; }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override { copy(operands[0], results[0]); }

 private:
  DType dtype_;
};

}  // namespace plait::ops
