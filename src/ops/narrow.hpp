#pragma once

#include "ops/elementwise.hpp"

namespace plait::ops {

/// Gives a result that was computed in float32 the type float16. Unlike a cast it need not round, so further
/// arithmetic may go on from the float32 value. The pass `widen-float16` replaces it.
class Narrow final : public ir::Op {
 public:
  std::string name() const override { return "narrow"; }
  std::vector<Type> infer(Types operands) const override { return cast_.infer(operands); }
  Reach reach(Types /*operands*/, std::size_t /*operand*/, int axis) const override {
    return Reach::aligned(axis);
  }
  void evaluate(Views operands, Views results) const override { cast_.evaluate(operands, results); }

 private:
  Elementwise cast_{Function::cast, DType::float16};
};

}  // namespace plait::ops
