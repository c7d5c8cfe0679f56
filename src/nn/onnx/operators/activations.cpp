// Branches are written with maximum and minimum, which keep a fused expression in one element type.
#include "nn/onnx/operators/activations.hpp"

#include <cmath>
#include <numbers>

#include "base/fail.hpp"
#include "formats/text.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

/// An operator that computes `formula` in at least float32, and rounds once.
Lowering activation(const std::function<Tensor(Node&, Program&, const Tensor&)>& formula) {
  return [formula](Node& node, Program& program) {
    const Tensor x = node.input(0);
    return as_type(program, formula(node, program, widen(program, x)), x.dtype());
  };
}

/// An operator whose attributes are the parameters of the activation `name`.
Lowering named_activation(std::string_view name) {
  return activation([name](Node& node, Program& program, const Tensor& x) {
    return find_activation(name, std::bind_front(&Node::real, &node))(program, x);
  });
}

template <class Formula, class... Numbers>
Activation with_parameters(Formula formula, Numbers... numbers) {
  return [=](Program& program, const Tensor& x) { return formula(program, x, numbers...); };
}

/// x where it is positive, and elsewhere `slope * x`.
Tensor bend(Program& program, const Tensor& x, const Operand& slope) {
  return add(program, relu(program, x), mul(program, minimum(program, x, 0), slope));
}

Tensor leaky_relu(Program& program, const Tensor& x, float alpha) {
  return alpha > 0 && alpha <= 1 ? maximum(program, x, mul(program, x, alpha)) : bend(program, x, alpha);
}

Tensor prelu(Node& node, Program& program) {
  const Tensor x = node.input(0);
  Tensor slope = node.input(1);
  if (node.opset() < 7 && slope.rank() == 1 && slope.size() > 1) slope = along(x, 1, slope);
  return bend(program, x, slope.broadcast_to(x.shape()));
}

/// x where it is positive, and elsewhere `alpha * (exp(rate * x) - 1)`.
Tensor exponential_unit(Program& program, const Tensor& x, double alpha, double rate) {
  const Tensor negative = minimum(program, x, 0);
  const Tensor decay = exp(program, rate == 1 ? negative : mul(program, negative, rate));
  return add(program, relu(program, x), mul(program, sub(program, decay, 1), alpha));
}

Tensor selu(Program& program, const Tensor& x, float alpha, float gamma) {
  return mul(program, exponential_unit(program, x, alpha, 1), gamma);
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

Tensor affine(Program& program, const Tensor& x, double slope, double offset) {
  return add(program, mul(program, x, slope), offset);
}

Tensor ramp(Program& program, const Tensor& x, double slope, double offset) {
  return clamp(program, affine(program, x, slope, offset), 0, 1);
}

Tensor hard_swish(Program& program, const Tensor& x) {
  return mul(program, x, ramp(program, x, 1.0 / 6, 0.5));
}

Tensor swish(Program& program, const Tensor& x, float alpha) {
  return mul(program, x, sigmoid(program, alpha == 1 ? x : mul(program, x, alpha)));
}

/// log(1 + exp(x)), in a form that cannot overflow.
Tensor softplus(Program& program, const Tensor& x) {
  const Tensor tail = log_one_plus(program, exp(program, neg(program, abs(program, x))));
  return add(program, relu(program, x), tail);
}

Tensor softsign(Program& program, const Tensor& x) {
  return div(program, x, add(program, abs(program, x), 1));
}

Tensor mish(Node& /*node*/, Program& program, const Tensor& x) {
  return mul(program, x, tanh(program, softplus(program, x)));
}

Tensor plain_tanh(Program& program, const Tensor& x) { return tanh(program, x); }

/// outer * f(inner * x).
template <Tensor (*kFunction)(Program&, const Tensor&)>
Tensor stretched(Program& program, const Tensor& x, float outer, float inner) {
  return mul(program, kFunction(program, mul(program, x, inner)), outer);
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
  return swish(program, x, node.real("alpha", 1.702F));
}

/// Multiplies `activated`, which the first input gave, by the second input.
Tensor gate_with(Node& node, Program& program, const Tensor& activated) {
  if (node.input(1).shape() != activated.shape())
    fail("its inputs must have one shape, not {} and {}", activated.shape(), node.input(1).shape());
  return mul(program, activated, widen(program, node.input(1)));
}

Tensor geglu(Node& node, Program& program, const Tensor& x) {
  return gate_with(node, program, gelu(node, program, x));
}

Tensor swiglu(Node& node, Program& program, const Tensor& x) {
  return gate_with(node, program, swish(program, x, node.real("alpha", 1)));
}

Tensor thresholded_relu(Program& program, const Tensor& x, float alpha) {
  return where(program, less(program, alpha, x), x, 0);
}

Tensor shrink(Node& node, Program& program, const Tensor& x) {
  const float bias = node.real("bias", 0);
  const float limit = node.real("lambd", 0.5F);
  const Tensor above = where(program, less(program, limit, x), sub(program, x, bias), 0);
  return where(program, less(program, x, -limit), add(program, x, bias), above);
}

/// Outside training it does nothing, and its mask keeps everything.
Results dropout(Node& node, Program& program) {
  const Tensor x = node.input(0);
  node.ignore("seed");
  node.ignore("ratio");
  node.optional_input(1);
  const bool trains = node.has_input(2) ? node.number(2) != 0 : !node.flag("is_test", true);
  if (const auto obstacle = trains ? node.obstacle_to(std::array<std::size_t, 1>{1}) : std::nullopt)
    return *obstacle;
  if (trains && !(node.has_input(1) && node.number(1) == 0)) fail("training mode is not supported");
  const Tensor keep = node.constant(Array::from<bool>({}, {true}));
  return std::vector{x, expand(node.opset() < 10 ? as_type(program, keep, x.dtype()) : keep, extents_of(x))};
}

}  // namespace

Activation find_activation(std::string_view name, const ReadParameter& read) {
  const std::string key = formats::to_lower(name);
  if (key == "affine") return with_parameters(affine, read("alpha", 1), read("beta", 0));
  if (key == "elu") return with_parameters(exponential_unit, read("alpha", 1), 1);
  if (key == "hardsigmoid") return with_parameters(ramp, read("alpha", 0.2F), read("beta", 0.5F));
  if (key == "hardswish") return hard_swish;
  if (key == "leakyrelu") return with_parameters(leaky_relu, read("alpha", 0.01F));
  if (key == "parametricsoftplus")
    return with_parameters(stretched<softplus>, read("alpha", 1), read("beta", 1));
  if (key == "relu") return relu;
  if (key == "scaledtanh") return with_parameters(stretched<plain_tanh>, read("alpha", 1), read("beta", 1));
  if (key == "selu") return with_parameters(selu, read("alpha", 1.6732632F), read("gamma", 1.050701F));
  if (key == "sigmoid") return sigmoid;
  if (key == "silu") return with_parameters(swish, 1.0F);
  if (key == "softplus") return softplus;
  if (key == "softsign") return softsign;
  if (key == "swish") return with_parameters(swish, read("alpha", 1));
  if (key == "tanh") return plain_tanh;
  if (key == "thresholdedrelu") return with_parameters(thresholded_relu, read("alpha", 1));
  fail("the activation {:?} is not supported", name);
}

Operators activation_operators() {
  return all_open({
      {"Celu", activation(celu)},
      {"Clip", clip},
      {"Dropout", dropout, kOpen, {2}},
      {"Elu", named_activation("Elu")},
      {"GeGLU", activation(geglu)},
      {"Gelu", activation(gelu)},
      {"HardSigmoid", named_activation("HardSigmoid")},
      {"HardSwish", named_activation("HardSwish")},
      {"LeakyRelu", named_activation("LeakyRelu")},
      {"Mish", activation(mish)},
      {"PRelu", prelu},
      {"Selu", named_activation("Selu")},
      {"Shrink", activation(shrink)},
      {"Softplus", named_activation("Softplus")},
      {"Softsign", named_activation("Softsign")},
      {"SwiGLU", activation(swiglu)},
      {"Swish", named_activation("Swish")},
      {"ThresholdedRelu", named_activation("ThresholdedRelu")},
      {"com.microsoft.BiasGelu", activation(biased<exact_gelu>)},
      {"com.microsoft.FastGelu", activation(biased<tanh_gelu>)},
      {"com.microsoft.Gelu", activation(gelu)},
      {"com.microsoft.QuickGelu", activation(quick_gelu)},
  });
}

}  // namespace plait::nn::onnx
