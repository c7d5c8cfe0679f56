#include <algorithm>
#include <cmath>

#include "nn/caffe/layer_types.hpp"
#include "nn/neighbours.hpp"

namespace plait::nn::caffe {
namespace {

constexpr float kEpsilon = 1e-5F;

struct Moments {
  Tensor centred;
  Tensor variance;
};

Moments moments(Program& program, const Tensor& x, const Axes& axes) {
  const Tensor centred = sub(program, x, reduce(program, Reduction::mean, x, axes, true));
  return {centred, reduce(program, Reduction::mean, mul(program, centred, centred), axes, true)};
}

/// What a batch norm has learnt, to broadcast along the channels.
struct Statistics {
  Tensor means;
  Tensor variances;
  std::optional<Tensor> scales{};
  std::optional<Tensor> biases{};
};

/// The blobs are running sums: of the means, of the variances, and of the weights that they were given.
Statistics read_running_sums(Layer& layer, Program& program, const Tensor& x) {
  const Tensor means = along(x, 1, layer.next_blob({x.dim(1)}));
  const Tensor variances = along(x, 1, layer.next_blob({x.dim(1)}));
  const Tensor weight = layer.next_blob({1});
  const Tensor share = where(program, equal(program, weight, 0), 0, div(program, 1, weight));
  return {mul(program, means, share), mul(program, variances, share)};
}

/// NVIDIA's fork keeps averages, so it has no use for the weight, and has a Scale built in. Its older
/// releases, as in DIGITS, put that first and the weight last.
Statistics read_with_scale(Layer& layer, const Tensor& x) {
  const auto next = [&](std::string_view filler = {}) {
    return along(x, 1, layer.next_blob({x.dim(1)}, filler));
  };
  const std::vector<Array>& stored = layer.stored_blobs();
  const bool is_scale_first = stored.size() == 5 && stored[4].size() < stored[2].size();
  Statistics statistics;
  const auto read_scale = [&] {
    statistics.scales = next("scale_filler");
    statistics.biases = next("bias_filler");
  };
  if (is_scale_first) read_scale();
  statistics.means = next();
  statistics.variances = next();
  layer.next_blob({1});
  if (!is_scale_first) read_scale();
  return statistics;
}

Tensor standardize(Layer& layer, Program& program, const Tensor& x, const Statistics& learnt, float epsilon) {
  if (!layer.params().flag("use_global_stats", !layer.trains())) {
    Axes axes = axis_range(1, x.rank());
    axes[0] = 0;
    const auto [centred, variance] = moments(program, x, axes);
    return div(program, centred, sqrt(program, add(program, variance, epsilon)));
  }
  const Tensor scale = div(program, 1, sqrt(program, add(program, learnt.variances, epsilon)));
  return add(program, mul(program, x, scale), neg(program, mul(program, learnt.means, scale)));
}

Tensor batch_norm(Layer& layer, Program& program) {
  const Fields& params = layer.params();
  params.ignore({"moving_average_fraction"});
  const Tensor& bottom = layer.bottom();
  expect_least_rank("the bottom", bottom, 1);
  const Tensor x = bottom.rank() == 1 ? bottom.reshape({bottom.dim(0), 1}) : bottom;
  const bool has_scale = params.flag("scale_bias") || params.has("scale_filler") || params.has("bias_filler");
  const Statistics learnt = has_scale ? read_with_scale(layer, x) : read_running_sums(layer, program, x);
  // The fork raises a smaller epsilon to the default, which is the least that cuDNN took.
  const float epsilon = std::max(params.real("eps", kEpsilon), has_scale ? kEpsilon : -HUGE_VALF);
  Tensor y = standardize(layer, program, x, learnt, epsilon);
  if (has_scale) y = add(program, mul(program, y, *learnt.scales), *learnt.biases);
  return y.reshape(bottom.shape());
}

Tensor local_response(Layer& layer, Program& program) {
  const Fields& params = layer.params();
  const Tensor& x = layer.picture();
  const std::int64_t size = read_count(params, "local_size", 5);
  if (size % 2 == 0) fail("local_size must be odd, not {}", size);
  const float alpha = params.real("alpha", 1);
  const float beta = params.real("beta", 0.75F);
  const float k = params.real("k", 1);
  if (!params.choice("norm_region", {"ACROSS_CHANNELS", "WITHIN_CHANNEL"}, false)) {
    return local_response_norm(program, x, size, alpha, beta, k);
  }
  const ops::Window slides(2, {size, 1, 1, size / 2, size / 2});
  const Tensor means = average_pool(program, mul(program, x, x), {size, size}, to_window(slides));
  // Within a channel, Caffe takes no notice of k.
  return damp(program, x, counting_padding(layer.graph(), program, means, x, slides), alpha, beta, 1);
}

Tensor mean_variance(Layer& layer, Program& program) {
  const Tensor& x = layer.bottom();
  const float epsilon = layer.params().real("eps", 1e-9F);
  const int first = layer.params().flag("across_channels") ? 1 : 2;
  const auto [centred, variance] = moments(program, x, axis_range(first, x.rank()));
  if (!layer.params().flag("normalize_variance", true)) return centred;
  return div(program, centred, add(program, sqrt(program, variance), epsilon));
}

Tensor soft_max(Layer& layer, Program& program) { return softmax(program, layer.bottom(), layer.axis(1)); }

}  // namespace

LayerTypes normalization_layers() {
  return {
      {"BatchNorm", "batch_norm_param", batch_norm, Learns::always},
      {"LRN", "lrn_param", local_response},
      {"MVN", "mvn_param", mean_variance},
      {"Softmax", "softmax_param", soft_max},
  };
}

}  // namespace plait::nn::caffe
