#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "ops/elementwise.hpp"
#include "ops/reference.hpp"

namespace plait::ops {

/// What is fused onto the end of a product: `activation(clamp(product * scale + bias + residual),
/// others...)`. Kernels do all but the activation in their registers.
///
/// Those of scale, bias and residual that are present follow the product's two operands, in that order, and
/// then come the others. Scale and bias hold a number per feature; the rest have the shape of the result.
struct Epilogue {
  bool scale = false;
  bool bias = false;
  bool residual = false;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  /// Any map whose operands and result all have the product's type, or null.
  std::shared_ptr<const Elementwise> activation{};

  static constexpr std::size_t kScaleSlot = 2;
  std::size_t bias_slot() const { return kScaleSlot + (scale ? 1 : 0); }
  std::size_t residual_slot() const { return bias_slot() + (bias ? 1 : 0); }
  std::size_t activation_slot() const { return residual_slot() + (residual ? 1 : 0); }
  std::size_t operand_count() const {
    return activation_slot() + (activation ? activation->argument_count() - 1 : 0);
  }
  bool is_residual(std::size_t slot) const { return residual && slot == residual_slot(); }
  bool clamps() const { return low != -HUGE_VAL || high != HUGE_VAL; }
};

/// A sum of products of its first two operands, and an epilogue: matmul or convolution.
class Product : public ir::Op {
 public:
  const Epilogue& epilogue() const { return epilogue_; }
  virtual std::shared_ptr<const Product> with(const Epilogue& epilogue) const = 0;

  /// The axis of a result of `rank` along which scale and bias run.
  virtual int feature_axis(int rank) const = 0;

  /// Applies the epilogue to the element of the result at `index`.
  double finish(double product, Views operands, int rank, const Index& index) const;

  Fields fields() const override;
  bool can_fail() const override { return false; }
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override {
    return epilogue_.is_residual(operand);
  }

 protected:
  explicit Product(Epilogue epilogue) : epilogue_(std::move(epilogue)) {}

  /// Checks the number and types of all operands, before their shapes are looked at.
  void check_operands(Types operands) const;
  void check_epilogue(Types operands, const Shape& result) const;
  Reach reach_of_epilogue(std::size_t operand, int axis) const {
    return operand < epilogue_.residual_slot() ? Reach() : Reach::aligned(axis);
  }

 private:
  Epilogue epilogue_;
};

/// [batch..., m, k] times [batch..., k, n]. The batches have one shape; broadcasting is in the strides.
class MatMul final : public Product {
 public:
  explicit MatMul(const Epilogue& epilogue = {}) : Product(epilogue) {}

  std::shared_ptr<const Product> with(const Epilogue& epilogue) const override;
  int feature_axis(int rank) const override { return rank - 1; }

  std::string name() const override { return "matmul"; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;
};

}  // namespace plait::ops
