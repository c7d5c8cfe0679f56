#include <algorithm>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators.hpp"

namespace plait::nn::onnx {
namespace {

Tensor feature_map(Node& node, Program& program) {
  expect_least_rank("the input", node.input(0), 2);
  return widen(program, node.input(0));
}

Tensor parameter(Node& node, Program& program, std::size_t index, const Tensor& x) {
  return as_type(program, node.input(index), x.dtype());
}

/// Rounds to the type of the node's first input.
Tensor narrow(Node& node, Program& program, const Tensor& y) {
  return as_type(program, y, node.input(0).dtype());
}

Tensor deviation(Node& node, Program& program, const Tensor& variance) {
  return sqrt(program, add(program, variance, node.real("epsilon", 1e-5F)));
}

/// Statistics are always taken in at least float32.
void check_stash_type(Node& node) {
  const std::int64_t code = node.integer("stash_type", 1);
  if (code != 1) fail("stash_type {} is not supported; it may be 1 (float32)", code);
}

Tensor batch_normalization(Node& node, Program& program) {
  node.ignore("momentum");
  // From opset 7 to 13, only the extra outputs tell training from inference.
  const bool trains =
      node.opset() < 14 ? !node.flag("is_test", node.output_count() == 1) : node.flag("training_mode");
  if (trains) fail("training mode is not supported");

  const Tensor x = feature_map(node, program);
  const bool per_activation = node.opset() < 9 && !node.flag("spatial", true);
  const auto read = [&](std::size_t index) {
    const Tensor values = parameter(node, program, index, x);
    return per_activation && values.shape() == splice(x.shape(), 0, 1, {}) ? values : along(x, 1, values);
  };
  const Tensor scale = div(program, read(1), deviation(node, program, read(4)));
  const Tensor shift = sub(program, read(2), mul(program, read(3), scale));
  return narrow(node, program, add(program, mul(program, x, scale), shift));
}

/// Repeats each element of the last axis for every channel of its group.
Tensor spread(const Tensor& per_group, std::int64_t channels) {
  const auto with_last = [&](const Shape& extents) {
    return splice(per_group.shape(), per_group.rank() - 1, per_group.rank(), extents);
  };
  const std::int64_t groups = per_group.dim(-1);
  return per_group.reshape(with_last({groups, 1}))
      .broadcast_to(with_last({groups, channels / groups}))
      .reshape(with_last({channels}));
}

/// The mean over the group of each channel, as [batch, channels, 1...]. Pixels are averaged first, so that
/// the map is never viewed with its channel and spatial axes merged.
Tensor group_mean(Program& program, const Tensor& x, std::int64_t groups) {
  Tensor means = reduce(program, Reduction::mean, x, axis_range(2, x.rank()), true);
  if (groups == x.dim(1)) return means;
  const Tensor grouped = means.reshape({x.dim(0), groups, x.dim(1) / groups});
  return spread(reduce(program, Reduction::mean, grouped, {2}), x.dim(1)).reshape(means.shape());
}

Tensor normalize_groups(Node& node, Program& program, const Tensor& x, std::int64_t groups,
                        const Tensor& scale, const Tensor& bias) {
  const Tensor centred = sub(program, x, group_mean(program, x, groups));
  const Tensor variance = group_mean(program, mul(program, centred, centred), groups);
  const Tensor factor = div(program, along(x, 1, scale), deviation(node, program, variance));
  return narrow(node, program, add(program, mul(program, centred, factor), along(x, 1, bias)));
}

Tensor instance_normalization(Node& node, Program& program) {
  const Tensor x = feature_map(node, program);
  return normalize_groups(node, program, x, x.dim(1), parameter(node, program, 1, x),
                          parameter(node, program, 2, x));
}

Tensor group_normalization(Node& node, Program& program) {
  check_stash_type(node);
  const Tensor x = feature_map(node, program);
  const auto groups = node.get<std::int64_t>("num_groups");
  if (groups < 1 || x.dim(1) % groups != 0) fail("{} channels do not make {} groups", x.dim(1), groups);
  const auto read = [&](std::size_t index) {
    const Tensor values = parameter(node, program, index, x);
    return node.opset() < 21 ? spread(values.reshape({groups}), x.dim(1)) : values;
  };
  return normalize_groups(node, program, x, groups, read(1), read(2));
}

Tensor mean_from_axis(Node& node, Program& program, const Tensor& x) {
  const int axis = normalize_axis(node.integer("axis", -1), x.rank());
  return reduce(program, Reduction::mean, x, axis_range(axis, x.rank()), true);
}

/// The reciprocal of the root mean square.
Tensor inverse_rms(Node& node, Program& program, const Tensor& x) {
  check_stash_type(node);
  return div(program, 1, deviation(node, program, mean_from_axis(node, program, mul(program, x, x))));
}

std::vector<Tensor> layer_normalization(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const auto read = [&](std::size_t index) {
    return parameter(node, program, index, x).broadcast_to(x.shape());
  };
  const Tensor mean = mean_from_axis(node, program, x);
  const Tensor centred = sub(program, x, mean);
  const Tensor factor = inverse_rms(node, program, centred);
  Tensor y = mul(program, mul(program, centred, factor), read(1));
  if (node.has_input(2)) y = add(program, y, read(2));
  return {narrow(node, program, y), as_type(program, mean, DType::float32),
          as_type(program, factor, DType::float32)};
}

Tensor rms_normalization(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const Tensor scale = parameter(node, program, 1, x).broadcast_to(x.shape());
  const Tensor y = mul(program, mul(program, x, inverse_rms(node, program, x)), scale);
  return as_type(program, y, node.input(1).dtype());
}

Tensor lp_normalization(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const Axes axes = to_axes({node.integer("axis", -1)}, x.rank());
  const std::int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2, not {}", p);
  const Tensor sum =
      reduce(program, Reduction::sum, p == 1 ? abs(program, x) : mul(program, x, x), axes, true);
  const Tensor norm = p == 1 ? sum : sqrt(program, sum);
  return narrow(node, program, div(program, x, where(program, equal(program, norm, 0), 1, norm)));
}

Tensor local_response_normalization(Node& node, Program& program) {
  const Tensor x = feature_map(node, program);
  const auto size = node.get<std::int64_t>("size");
  if (size < 1 || size > limits::kTerms) fail("size must be from 1 to {}, not {}", limits::kTerms, size);
  const double alpha = node.real("alpha", 1e-4F);
  const double beta = node.real("beta", 0.75F);
  const double bias = node.real("bias", 1);

  const Tensor squares =
      pad_axis(mul(program, x, x), 1, (size - 1) / 2, size / 2, zero_like(node.graph(), x));
  Tensor sum = squares.slice(1, 0, x.dim(1));
  for (std::int64_t shift = 1; shift < size; ++shift) {
    sum = add(program, sum, squares.slice(1, shift, shift + x.dim(1)));
  }
  const Tensor base = add(program, mul(program, sum, alpha / static_cast<double>(size)), bias);
  // exp and log are much faster than pow, but need a positive base.
  const bool positive = bias > 0 && alpha >= 0;
  const Tensor factor =
      positive ? exp(program, mul(program, log(program, base), -beta)) : pow(program, base, -beta);
  return narrow(node, program, mul(program, x, factor));
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", batch_normalization},       {"GroupNormalization", group_normalization},
      {"InstanceNormalization", instance_normalization}, {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization},       {"LpNormalization", lp_normalization},
      {"RMSNormalization", rms_normalization},
  };
}

}  // namespace plait::nn::onnx
