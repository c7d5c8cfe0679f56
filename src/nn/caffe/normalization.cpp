#include "nn/caffe/layer_types.hpp"
#include "nn/neighbours.hpp"

namespace plait::nn::caffe {
namespace {

struct Moments {
  Tensor centred;
  Tensor variance;
};

Moments moments(Program& program, const Tensor& x, const Axes& axes) {
  const Tensor centred = sub(program, x, reduce(program, Reduction::mean, x, axes, true));
  return {centred, reduce(program, Reduction::mean, mul(program, centred, centred), axes, true)};
}

Tensor standardize(Layer& layer, Program& program, const Tensor& x) {
  const float epsilon = layer.params().real("eps", 1e-5F);
  // The blobs are running sums: of the means, of the variances, and of the weights that they were given.
  const Tensor means = along(x, 1, layer.next_blob({x.dim(1)}));
  const Tensor variances = along(x, 1, layer.next_blob({x.dim(1)}));
  const Tensor weight = layer.next_blob({1});

  if (!layer.params().flag("use_global_stats", !layer.trains())) {
    Axes axes = axis_range(1, x.rank());
    axes[0] = 0;
    const auto [centred, variance] = moments(program, x, axes);
    return div(program, centred, sqrt(program, add(program, variance, epsilon)));
  }
  const Tensor share = where(program, equal(program, weight, 0), 0, div(program, 1, weight));
  const Tensor scale = div(program, 1, sqrt(program, add(program, mul(program, variances, share), epsilon)));
  const Tensor shift = neg(program, mul(program, mul(program, means, share), scale));
  return add(program, mul(program, x, scale), shift);
}

Tensor batch_norm(Layer& layer, Program& program) {
  layer.params().ignore({"moving_average_fraction"});
  const Tensor& x = layer.bottom();
  expect_least_rank("the bottom", x, 1);
  Tensor y = standardize(layer, program, x.rank() == 1 ? x.reshape({x.dim(0), 1}) : x);
  if (layer.params().flag("scale_bias")) {  // NVIDIA's fork has a Scale built in
    y = mul(program, y, along(y, 1, layer.next_blob({y.dim(1)})));
    y = add(program, y, along(y, 1, layer.next_blob({y.dim(1)})));
  }
  return y.reshape(x.shape());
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
    return local_response_norm(layer.graph(), program, x, size, alpha, beta, k);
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
