#pragma once

#include "ops/product.hpp"

namespace plait::ops {

/// A MatMul of float16 factors, whose sums, epilogue and result are float32.
class HalfMatMul final : public Product {
 public:
  explicit HalfMatMul(const Epilogue& epilogue) : Product(epilogue) {}

  std::shared_ptr<const Product> with(const Epilogue& epilogue) const override {
    return std::make_shared<HalfMatMul>(epilogue);
  }
  int feature_axis(int rank) const override { return rank - 1; }

  std::string name() const override { return "float16_matmul"; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override { return MatMul().flops(operands); }
  Reach reach(Types operands, std::size_t operand, int axis) const override {
    return MatMul(epilogue()).reach(operands, operand, axis);
  }
  void evaluate(Views operands, Views results) const override;
};

}  // namespace plait::ops
