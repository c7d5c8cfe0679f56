#pragma once

#include <memory>
#include <vector>

#include "ops/elementwise.hpp"
#include "ops/sparse.hpp"

namespace plait::ops {

/// One pass over vectors of one length and float type: an expression, any of whose values may be stored or
/// summed.
///
/// It may begin with a sparse product. Its operands then come first, and its result is the expression's
/// value 0.
class VectorSweep final : public ir::Op {
 public:
  struct Result {
    int value;
    bool is_sum;
  };

  VectorSweep(std::shared_ptr<const SparseProduct> product, Elementwise expression,
              std::vector<Result> results)
      : product_(std::move(product)), expression_(std::move(expression)), results_(std::move(results)) {}

  /// The sparse product that the pass begins with, or null.
  const SparseProduct* product() const { return product_.get(); }
  const Elementwise& expression() const { return expression_; }
  const std::vector<Result>& results() const { return results_; }

  /// The first value that is an operand, and the operand that any such value is.
  int first_loaded() const { return product_ != nullptr ? 1 : 0; }
  std::size_t operand_of(int value) const {
    return product_ != nullptr ? value - 1 + SparseProduct::kOperands : value;
  }

  std::string name() const override { return product_ != nullptr ? "sparse product sweep" : "vector sweep"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  /// A back end must store or sum each value before it computes the next.
  bool can_overwrite(std::size_t operand, std::size_t result) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  Type vector_type(Types operands) const;

  std::shared_ptr<const SparseProduct> product_;
  Elementwise expression_;
  std::vector<Result> results_;
};

}  // namespace plait::ops
