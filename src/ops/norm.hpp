#pragma once

#include "ops/fused.hpp"

namespace plait::ops {

/// Layer norm, or RMS norm, of each line along an axis: `c / sqrt(mean(c * c) + epsilon) * scale + bias`.
///
/// Those of scale and bias that are present follow the first operand. They are vectors as long as a line.
class Norm final : public Fused {
 public:
  struct Form {
    int axis = 0;
    double epsilon = 0;
    /// Whether `c` is the line less its mean, rather than the line.
    bool centers = false;
    bool scale = false;
    bool bias = false;

    static constexpr std::size_t kScaleSlot = 1;
    std::size_t bias_slot() const { return kScaleSlot + (scale ? 1 : 0); }
  };

  explicit Norm(const Form& form) : form_(form) {}

  const Form& form() const { return form_; }

  std::string name() const override { return form_.centers ? "layer norm" : "rms norm"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override { return operand == 0; }
  Reach reach(Types /*operands*/, std::size_t operand, int axis) const override {
    return operand == 0 && axis != form_.axis ? Reach::aligned(axis) : Reach();
  }
  void evaluate(Views operands, Views results) const override;
  void decompose(const Primitives& p, std::span<ir::Object* const> operands) const override;

 private:
  Form form_;
};

}  // namespace plait::ops
