// Branches are written with maximum and minimum, which keep a fused expression in one element type.
#include <cmath>
#include <numbers>

#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators.hpp"

namespace plait::nn::onnx {
namespace {

/// An operator that computes `formula` in at least float32, and rounds once.
Lowering activation(Tensor (*formula)(Node&, Program&, const Tensor&)) {
  return [formula](Node& node, Program& program) {
    const Tensor x = node.input(0);
    return as_type(program, formula(node, program, widen(program, x)), x.dtype());
  };
}

/// x where it is positive, and elsewhere `slope * x`.
Tensor bend(Program& program, const Tensor& x, const Operand& slope) {
  return add(program, relu(program, x), mul(program, minimum(program, x, 0), slope));
}

Tensor leaky_relu(Node& node, Program& program, const Tensor& x) {
  const float alpha = node.real("alpha", 0.01F);
  return alpha > 0 && alpha <= 1 ? maximum(program, x, mul(program, x, alpha)) : bend(program, x, alpha);
}

Tensor prelu(Node& node, Program& program) {
  const Tensor x = node.input(0);
  Tensor slope = node.input(1);
  if (node.opset() < 7 && slope.rank() == 1 && slope.size() > 1) slope = along(x, 1, slope);
  return bend(program, x, slope.broadcast_to(x.shape()));
}

/// x where it is positive, and elsewhere `alpha * (exp(rate * x) - 1)`.
Tensor exponential_unit(Program& program, const Tensor& x, double alpha, double rate = 1) {
  const Tensor negative = minimum(program, x, 0);
  const Tensor decay = exp(program, rate == 1 ? negative : mul(program, negative, rate));
  return add(program, relu(program, x), mul(program, sub(program, decay, 1), alpha));
}

Tensor elu(Node& node, Program& program, const Tensor& x) {
  return exponential_unit(program, x, node.real("alpha", 1));
}

Tensor selu(Node& node, Program& program, const Tensor& x) {
  const Tensor unit = exponential_unit(program, x, node.real("alpha", 1.6732632F));
  return mul(program, unit, node.real("gamma", 1.050701F));
}

Tensor celu(Node& node, Program& program, const Tensor& x) {
  const double alpha = node.real("alpha", 1);
  return exponential_unit(program, x, alpha, 1 / alpha);
}

Tensor clip(Node& node, Program& program) {
  Tensor x = node.input(0);
  if (node.opset() < 11) {
    if (const auto low = node.find<float>("min")) x = maximum(program, x, *low);
    if (const auto high = node.find<float>("max")) x = minimum(program, x, *high);
  } else {
    if (const auto low = node.optional_input(1)) x = maximum(program, x, low->reshape({}));
    if (const auto high = node.optional_input(2)) x = minimum(program, x, high->reshape({}));
  }
  return x;
}

Tensor ramp(Program& program, const Tensor& x, double slope, double offset) {
  return clamp(program, add(program, mul(program, x, slope), offset), 0, 1);
}

Tensor hard_sigmoid(Node& node, Program& program, const Tensor& x) {
  return ramp(program, x, node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Tensor hard_swish(Node& /*node*/, Program& program, const Tensor& x) {
  return mul(program, x, ramp(program, x, 1.0 / 6, 0.5));
}

Tensor swish(Node& node, Program& program, const Tensor& x) {
  const float alpha = node.real("alpha", 1);
  return mul(program, x, sigmoid(program, alpha == 1 ? x : mul(program, x, alpha)));
}

/// log(1 + exp(x)), in a form that cannot overflow.
Tensor softplus(Node& /*node*/, Program& program, const Tensor& x) {
  const Tensor tail = exp(program, neg(program, abs(program, x)));
  // Kahan's log1p: scaling by tail / kept makes up for what rounding takes from 1 + tail.
  const Tensor sum = add(program, tail, 1);
  const Tensor kept = sub(program, sum, 1);
  const Tensor log1p = where(program, equal(program, kept, 0), tail,
                             mul(program, log(program, sum), div(program, tail, kept)));
  return add(program, relu(program, x), log1p);
}

Tensor softsign(Node& /*node*/, Program& program, const Tensor& x) {
  return div(program, x, add(program, abs(program, x), 1));
}

Tensor mish(Node& node, Program& program, const Tensor& x) {
  return mul(program, x, tanh(program, softplus(node, program, x)));
}

Tensor exact_gelu(Program& program, const Tensor& x) {
  const Tensor curve = erf(program, mul(program, x, 1 / std::numbers::sqrt2));
  return mul(program, mul(program, add(program, curve, 1), 0.5), x);
}

Tensor tanh_gelu(Program& program, const Tensor& x) {
  // (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel where u is negative.
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);
  const Tensor factor = add(program, mul(program, mul(program, x, x), 0.044715 * scale), scale);
  return mul(program, x, sigmoid(program, mul(program, x, factor)));
}

Tensor gelu(Node& node, Program& program, const Tensor& x) {
  return node.choice<int>("approximate", {"none", "tanh"}) == 0 ? exact_gelu(program, x)
                                                                : tanh_gelu(program, x);
}

template <Tensor (*kGelu)(Program&, const Tensor&)>
Tensor biased(Node& node, Program& program, const Tensor& x) {
  return kGelu(program, node.has_input(1) ? add(program, x, widen(program, node.input(1))) : x);
}

Tensor quick_gelu(Node& node, Program& program, const Tensor& x) {
  return mul(program, x, sigmoid(program, mul(program, x, node.real("alpha", 1.702F))));
}

Tensor thresholded_relu(Node& node, Program& program, const Tensor& x) {
  return where(program, less(program, node.real("alpha", 1), x), x, 0);
}

Tensor shrink(Node& node, Program& program, const Tensor& x) {
  const float bias = node.real("bias", 0);
  const float limit = node.real("lambd", 0.5F);
  const Tensor above = where(program, less(program, limit, x), sub(program, x, bias), 0);
  return where(program, less(program, x, -limit), add(program, x, bias), above);
}

/// Outside training it does nothing, and its mask keeps everything.
std::vector<Tensor> dropout(Node& node, Program& program) {
  const Tensor x = node.input(0);
  node.ignore("seed");
  node.ignore("ratio");
  node.optional_input(1);
  const bool trains = node.has_input(2) ? node.number(2) != 0 : !node.flag("is_test", true);
  if (trains && !(node.has_input(1) && node.number(1) == 0)) fail("training mode is not supported");
  const Tensor keep = node.constant(Array::from<bool>({}, {true}));
  return {x, (node.opset() < 10 ? as_type(program, keep, x.dtype()) : keep).broadcast_to(x.shape())};
}

}  // namespace

Operators activation_operators() {
  return {
      {"Celu", activation(celu)},
      {"Clip", clip},
      {"Dropout", dropout},
      {"Elu", activation(elu)},
      {"Gelu", activation(gelu)},
      {"HardSigmoid", activation(hard_sigmoid)},
      {"HardSwish", activation(hard_swish)},
      {"LeakyRelu", activation(leaky_relu)},
      {"Mish", activation(mish)},
      {"PRelu", prelu},
      {"Selu", activation(selu)},
      {"Shrink", activation(shrink)},
      {"Softplus", activation(softplus)},
      {"Softsign", activation(softsign)},
      {"Swish", activation(swish)},
      {"ThresholdedRelu", activation(thresholded_relu)},
      {"com.microsoft.BiasGelu", activation(biased<exact_gelu>)},
      {"com.microsoft.FastGelu", activation(biased<tanh_gelu>)},
      {"com.microsoft.Gelu", activation(gelu)},
      {"com.microsoft.QuickGelu", activation(quick_gelu)},
  };
}

}  // namespace plait::nn::onnx
