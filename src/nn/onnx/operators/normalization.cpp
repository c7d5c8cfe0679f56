#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/neighbours.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/statistics.hpp"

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

/// From a value for each channel, [batch, channels], the mean over each one's group.
Tensor group_mean(Program& program, const Tensor& values, std::int64_t groups) {
  const Tensor grouped = values.reshape({values.dim(0), groups, values.dim(1) / groups});
  return spread(reduce(program, Reduction::mean, grouped, {2}), values.dim(1));
}

/// From [batch, channels, pixels] to [2, batch, channels]: the means and the variances.
Tensor moments_of(Program& program, const Tensor& x) {
  if (!has_lengths(x)) return move_axis(graph::apply(program, std::make_shared<ops::Moments>(), {x}), 2, 0);
  const Tensor mean = reduce(program, Reduction::mean, x, {2}, true);
  const Tensor gap = sub(program, x, mean);
  return move_axis(concat({mean, reduce(program, Reduction::mean, mul(program, gap, gap), {2}, true)}, 2), 2,
                   0);
}

/// Each channel is measured by itself, so that the map is never viewed with its channel and spatial axes
/// merged.
Tensor normalize_groups(Node& node, Program& program, const Tensor& x, std::int64_t groups,
                        const Tensor& scale, const Tensor& bias) {
  const Tensor pixels = x.reshape({x.dim(0), x.dim(1), element_count(splice(x.shape(), 0, 2, {}))});
  const Tensor moments = moments_of(program, pixels);
  Tensor mean = moments[0];
  Tensor variance = moments[1];
  if (groups != x.dim(1)) {
    mean = group_mean(program, moments[0], groups);
    const Tensor gap = sub(program, moments[0], mean);
    variance = group_mean(program, add(program, variance, mul(program, gap, gap)), groups);
  }
  const Shape each = splice(Shape(x.rank() - 2, 1), 0, 0, mean.shape());
  const Tensor factor = div(program, along(x, 1, scale), deviation(node, program, variance.reshape(each)));
  const Tensor centred = sub(program, x, mean.reshape(each));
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

Tensor mean_variance_normalization(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const Shape listed = node.find<Shape>("axes").value_or(Shape{0, 2, 3});
  const Axes axes = listed.empty() ? axis_range(0, x.rank()) : to_axes(listed, x.rank());
  const Tensor centred = sub(program, x, reduce(program, Reduction::mean, x, axes, true));
  const Tensor variance = reduce(program, Reduction::mean, mul(program, centred, centred), axes, true);
  return narrow(node, program,
                div(program, centred, add(program, sqrt(program, variance), node.real("epsilon", 1e-9F))));
}

/// A norm over the trailing axes.
struct LayerNorm {
  bool centres;
  float default_epsilon;

  /// Returns the result, the mean, and the reciprocal of the deviation.
  std::vector<Tensor> apply(Node& node, Program& program, const Tensor& input, const Tensor& scale,
                            const std::optional<Tensor>& bias) const {
    check_stash_type(node);
    const Tensor x = widen(program, input);
    const Axes axes = axis_range(normalize_axis(node.integer("axis", -1), x.rank()), x.rank());
    const auto mean_of = [&](const Tensor& t) { return reduce(program, Reduction::mean, t, axes, true); };
    const auto over_x = [&](const Tensor& t) {
      return as_type(program, t, x.dtype()).broadcast_to(x.shape());
    };
    const Tensor mean = centres ? mean_of(x) : zero_like(node.graph(), x);
    const Tensor centred = centres ? sub(program, x, mean) : x;
    const Tensor variance =
        add(program, mean_of(mul(program, centred, centred)), node.real("epsilon", default_epsilon));
    const Tensor factor = div(program, 1, sqrt(program, variance));
    Tensor y = mul(program, mul(program, centred, factor), over_x(scale));
    if (bias) y = add(program, y, over_x(*bias));
    return {as_type(program, y, (centres ? input : scale).dtype()),
            expand(as_type(program, mean, DType::float32), extents_of(factor)),
            as_type(program, factor, DType::float32)};
  }
};

std::vector<Tensor> layer_normalization(Node& node, Program& program) {
  return LayerNorm{true, 1e-5F}.apply(node, program, node.input(0), node.input(1), node.optional_input(2));
}

Tensor rms_normalization(Node& node, Program& program) {
  return LayerNorm{false, 1e-5F}.apply(node, program, node.input(0), node.input(1), {})[0];
}

/// Normalises the sum of two inputs and a bias, and returns that sum too.
Lowering skip_normalization(bool centres) {
  return [centres](Node& node, Program& program) {
    const std::optional<Tensor> bias = node.optional_input(centres ? 4 : 3);
    const Tensor sum = add(program, bias ? add(program, node.input(0), *bias) : node.input(0), node.input(1));
    std::vector<Tensor> results = LayerNorm{centres, 1e-12F}.apply(
        node, program, sum, node.input(2), centres ? node.optional_input(3) : std::nullopt);
    results.push_back(sum);
    return results;
  };
}

/// The start of BERT. Returns the normalised embeddings, the length of each mask, and the embeddings' sum.
std::vector<Tensor> embed_and_normalize(Node& node, Program& program) {
  node.ignore("mask_index_type");
  const Tensor words = node.input(0);
  expect_rank("the words", words, 2);
  const Tensor positions = node.has_input(8) ? node.input(8) : positions_along(program, words, 1);
  Tensor sum = add(program, gather(program, node.input(2), words), gather(program, node.input(3), positions));
  if (node.has_input(1)) sum = add(program, sum, gather(program, node.input(4), node.input(1)));
  const Tensor mask =
      node.optional_input(7).value_or(expand(filled(node.graph(), DType::int32, {}, 0), extents_of(words)));
  return {LayerNorm{true, 1e-12F}.apply(node, program, sum, node.input(5), node.input(6))[0],
          reduce(program, Reduction::sum, mask, {1}), sum};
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
  return narrow(node, program,
                local_response_norm(program, x, node.get<std::int64_t>("size"), node.real("alpha", 1e-4F),
                                    node.real("beta", 0.75F), node.real("bias", 1)));
}

}  // namespace

Operators normalization_operators() {
  return {
      {"BatchNormalization", batch_normalization, kOpen},
      {"GroupNormalization", group_normalization, kOpen},
      {"InstanceNormalization", instance_normalization, kOpen},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization, kOpen},
      {"LpNormalization", lp_normalization, kOpen},
      {"MeanVarianceNormalization", mean_variance_normalization, kOpen},
      {"RMSNormalization", rms_normalization, kOpen},
      {"SimplifiedLayerNormalization", rms_normalization, kOpen},
      {"com.microsoft.EmbedLayerNormalization", embed_and_normalize, kOpen},
      {"com.microsoft.SkipLayerNormalization", skip_normalization(true), kOpen},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization(false), kOpen},
  };
}

}  // namespace plait::nn::onnx
