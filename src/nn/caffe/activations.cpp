// Layers that work on each element alone.
#include <cmath>

#include "nn/caffe/layer_types.hpp"

namespace plait::nn::caffe {
namespace {

Lowering plain(Tensor (*function)(Program&, const Tensor&)) {
  return [function](Layer& layer, Program& program) { return function(program, layer.bottom()); };
}

Tensor times(Program& program, const Tensor& x, double factor) {
  return factor == 1 ? x : mul(program, x, factor);
}

/// shift + scale * x.
Tensor affine(Layer& layer, Program& program) {
  const Tensor scaled = times(program, layer.bottom(), layer.params().real("scale", 1));
  const float shift = layer.params().real("shift", 0);
  return shift == 0 ? scaled : add(program, scaled, shift);
}

double log_of_base(const Fields& params) {
  const float base = params.real("base", -1);
  if (base == -1) return 1;
  if (base <= 0 || !std::isfinite(base)) fail("base must be positive, or -1 for e, not {}", base);
  return std::log(static_cast<double>(base));
}

Tensor exponential(Layer& layer, Program& program) {
  return exp(program, times(program, affine(layer, program), log_of_base(layer.params())));
}

Tensor logarithm(Layer& layer, Program& program) {
  return times(program, log(program, affine(layer, program)), 1 / log_of_base(layer.params()));
}

Tensor power(Layer& layer, Program& program) {
  const float exponent = layer.params().real("power", 1);
  Tensor x = affine(layer, program);
  if (exponent == 1) return x;
  return exponent == 2 ? mul(program, x, x) : pow(program, x, exponent);
}

/// log(1 + exp(x)), in a form that cannot overflow.
Tensor softplus(Program& program, const Tensor& x) {
  const Tensor tail = exp(program, neg(program, abs(program, x)));
  return add(program, relu(program, x), log(program, add(program, tail, 1)));
}

Tensor clip(Layer& layer, Program& program) {
  const auto low = layer.params().get<float>("min");
  const auto high = layer.params().get<float>("max");
  if (low > high) fail("min, {}, is above max, {}", low, high);
  return clamp(program, layer.bottom(), low, high);
}

Tensor dropout(Layer& layer, Program& program) {
  if (layer.trains()) fail("with phase: TRAIN it would drop values at random; remove that field");
  const float ratio = layer.params().real("dropout_ratio", 0.5F);
  // Faster R-CNN's fork can leave the scaling to inference.
  return layer.params().flag("scale_train", true) ? layer.bottom() : mul(program, layer.bottom(), 1 - ratio);
}

Tensor elu(Layer& layer, Program& program) {
  const Tensor& x = layer.bottom();
  const Tensor below = times(program, sub(program, exp(program, x), 1), layer.params().real("alpha", 1));
  return where(program, less(program, 0, x), x, below);
}

Tensor leak(Program& program, const Tensor& x, const Operand& slope) {
  return where(program, less(program, x, 0), mul(program, x, slope), x);
}

Tensor rectifier(Layer& layer, Program& program) {
  return rectify(program, layer.bottom(), layer.params().real("negative_slope", 0));
}

Tensor parametric_rectifier(Layer& layer, Program& program) {
  const Tensor& x = layer.bottom();
  expect_least_rank("the bottom", x, 2);
  if (layer.params().flag("channel_shared")) return leak(program, x, layer.next_blob({}, "filler"));
  return leak(program, x, along(x, 1, layer.next_blob({x.dim(1)}, "filler")));
}

Tensor swish(Layer& layer, Program& program) {
  const Tensor& x = layer.bottom();
  return mul(program, x, sigmoid(program, times(program, x, layer.params().real("beta", 1))));
}

Tensor threshold(Layer& layer, Program& program) {
  return cast(program, less(program, layer.params().real("threshold", 0), layer.bottom()), DType::float32);
}

}  // namespace

Tensor rectify(Program& program, const Tensor& x, float slope) {
  return slope == 0 ? relu(program, x) : leak(program, x, slope);
}

LayerTypes activation_layers() {
  return {
      {"AbsVal", "", plain(abs)},
      {"BNLL", "", plain(softplus)},
      {"Clip", "clip_param", clip},
      {"Dropout", "dropout_param", dropout},
      {"ELU", "elu_param", elu},
      {"Exp", "exp_param", exponential},
      {"Log", "log_param", logarithm},
      {"PReLU", "prelu_param", parametric_rectifier, Learns::always},
      {"Power", "power_param", power},
      {"ReLU", "relu_param", rectifier},
      {"Sigmoid", "sigmoid_param", plain(sigmoid)},
      {"Swish", "swish_param", swish},
      {"TanH", "tanh_param", plain(tanh)},
      {"Threshold", "threshold_param", threshold},
  };
}

}  // namespace plait::nn::caffe
