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
/// Those of scale, bias and residual that are present follow the product's own operands, in that order, and
/// then come the others. Scale and bias hold a number per feature; the rest have the shape of the result.
struct Epilogue {
  /// A last stage in place of the activation: `round(value / step) + zero`, saturated to a byte.
  struct Requantization {
    double step;
    double zero;
    DType dtype;

    /// The result, less the zero.
    double steps_of(double value) const {
      const double lowest = (dtype == DType::int8 ? -128 : 0) - zero;
      return std::clamp(std::nearbyint(value / step), lowest, lowest + 255);
    }
  };

  /// A stage after that, which dequantises those bytes, adds any residual, clamps the sum, and quantises it.
  /// The residual is then bytes too.
  struct QuantizedSum {
    double own_scale;
    double residual_scale = 0;
    double residual_zero = 0;
    double low = -HUGE_VAL;
    double high = HUGE_VAL;
    Requantization result{};
  };

  bool scale = false;
  bool bias = false;
  bool residual = false;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  /// Any map whose operands and result all have the product's type, or null.
  std::shared_ptr<const Elementwise> activation{};
  // Only an IntegerProduct has these.
  std::optional<Requantization> requantization{};
  std::optional<QuantizedSum> sum{};
  /// How many operands the product has of its own.
  std::size_t scale_slot = 2;

  std::size_t bias_slot() const { return scale_slot + (scale ? 1 : 0); }
  std::size_t residual_slot() const { return bias_slot() + (bias ? 1 : 0); }
  std::size_t activation_slot() const { return residual_slot() + (residual ? 1 : 0); }
  std::size_t operand_count() const {
    return activation_slot() + (activation ? activation->argument_count() - 1 : 0);
  }
  bool is_residual(std::size_t slot) const { return residual && slot == residual_slot(); }
  bool is_empty() const { return operand_count() == scale_slot && !clamps() && !activation; }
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
    return epilogue_.is_residual(operand) && !epilogue_.requantization;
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

  /// Calls `visit` with the positions of the two factors of each term of the element at `index`.
  template <class Visit>
  static void for_each_term(Views operands, const Index& index, const Visit& visit) {
    const ir::Layout& a = *operands[0].layout;
    const ir::Layout& b = *operands[1].layout;
    const int row = a.rank() - 2;
    const int column = a.rank() - 1;
    const std::int64_t a_start = a.at(index) - index[column] * a.strides[column];
    const std::int64_t b_start = b.at(index) - index[row] * b.strides[row];
    for (std::int64_t k = 0; k < a.shape[column]; ++k)
      visit(a_start + k * a.strides[column], b_start + k * b.strides[row]);
  }

  std::string name() const override { return "matmul"; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  Reach reach(Types operands, std::size_t operand, int axis) const override;
  void evaluate(Views operands, Views results) const override;
};

}  // namespace plait::ops
