#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "ops/function.hpp"
#include "ops/reduce.hpp"

namespace plait::ops {

class SparseProduct;

/// An expression applied to each element of operands that have one shape; broadcasting is in their strides.
///
/// Values are numbered: first the arguments, then one for each node. Any of them may be a result, as it is or
/// reduced along one axis. The arguments are the operands, unless the expression begins with a sparse
/// product. That is then value 0, and its operands come before the others.
class Elementwise final : public ir::Op {
 public:
  struct Node {
    Function function;
    DType dtype;  ///< The type of the node's value.
    std::array<int, 3> arguments{};

    std::span<const int> used_arguments() const { return std::span(arguments).first(arity(function)); }
  };

  struct Result {
    int value;
    /// A sum, product, min or max.
    std::optional<Reduce::Kind> reduction{};
  };

  static constexpr int kMaxValues = 128;
  /// Arguments and results together. Each is a parameter of a GPU's kernel.
  static constexpr int kMaxTensors = 32;

  /// Every reduction leaves `axis` with extent 1.
  Elementwise(int argument_count, std::vector<Node> nodes, std::vector<Result> results, int axis = 0,
              std::shared_ptr<const SparseProduct> product = nullptr);
  /// The last node is the one result.
  Elementwise(int argument_count, const std::vector<Node>& nodes);
  /// One function of the operands.
  Elementwise(Function function, DType dtype);
  /// Reduces each operand along `axis`.
  static Elementwise reductions(std::span<const Reduce::Kind> kinds, int axis);

  int argument_count() const { return argument_count_; }
  int value_count() const { return argument_count_ + static_cast<int>(nodes_.size()); }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<Result>& results() const { return results_; }
  /// The axis of the reductions, if there are any.
  std::optional<int> axis() const;

  /// The sparse product that it begins with, or null.
  const SparseProduct* product() const { return product_.get(); }
  /// The first value that is an operand, and the operand that any such value is.
  int first_loaded() const { return product_ != nullptr ? 1 : 0; }
  std::size_t operand_of(int value) const;

  /// Whether it only maps its operands to its last node. The next four functions need that.
  bool is_map() const;
  /// The function, if the expression only applies one to the operands in order.
  std::optional<Function> sole_function() const;
  /// This expression with `inner`'s in place of operand `slot`, and `inner`'s operands in that place.
  Elementwise substitute(int slot, const Elementwise& inner) const;
  /// This expression without operand `slot`, reading the earlier operand `twin` instead.
  Elementwise drop_duplicate(int slot, int twin) const;
  /// This expression with operand `slot` moved to the front.
  Elementwise with_first(int slot) const;

  std::string name() const override;
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override;
  /// A back end must see to it that each element of the operands is read before that of any result is
  /// written.
  bool can_overwrite(std::size_t operand, std::size_t result) const override;
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return product_ != nullptr || axis == this->axis() ? Reach() : Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override;

 private:
  /// The type of value 0, which has the shape of all.
  Type first_type(Types operands) const;

  int argument_count_;
  std::vector<Node> nodes_;
  std::vector<Result> results_;
  int axis_;
  std::shared_ptr<const SparseProduct> product_;
};

/// The number of elements in a view, not counting the repeats of a broadcast.
std::int64_t distinct_size(const ir::Layout& layout);

/// The function that adds a term of `dtype` to the total of a sum, product, min or max.
Function combiner_of(Reduce::Kind kind, DType dtype);

}  // namespace plait::ops
