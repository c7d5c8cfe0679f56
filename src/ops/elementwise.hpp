#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ops/function.hpp"
#include "ops/reference.hpp"

namespace plait::ops {

/// An expression applied to each element of operands that have one shape; broadcasting is in their strides.
///
/// Values are numbered: first the operands, then a value for each node. The last is the result.
class Elementwise final : public ir::Op {
 public:
  struct Node {
    Function function;
    DType dtype;  ///< The type of the node's value.
    std::array<int, 3> arguments{};
  };

  /// A block of each value must stay in the first-level cache.
  static constexpr int kMaxValues = 32;

  Elementwise(int operand_count, std::vector<Node> nodes);
  /// One function of the operands.
  Elementwise(Function function, DType dtype);

  int operand_count() const { return operand_count_; }
  int value_count() const { return operand_count_ + static_cast<int>(nodes_.size()); }
  const std::vector<Node>& nodes() const { return nodes_; }

  /// The function, if the expression only applies one to the operands in order.
  std::optional<Function> sole_function() const;

  /// This expression with `inner`'s in place of operand `slot`, and `inner`'s operands in that place.
  Elementwise substitute(int slot, const Elementwise& inner) const;
  /// This expression without operand `slot`, reading the earlier operand `twin` instead.
  Elementwise drop_duplicate(int slot, int twin) const;

  std::string name() const override;
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override;
  bool can_overwrite(std::size_t /*operand*/, std::size_t /*result*/) const override { return true; }
  void evaluate(Views operands, Views results) const override;

 private:
  int operand_count_;
  std::vector<Node> nodes_;
};

}  // namespace plait::ops
