// The layers that take a `convolution_param`. A bias is a plain add, which the passes fuse.
#include "nn/caffe/layer_types.hpp"
#include "nn/caffe/window.hpp"

namespace plait::nn::caffe {
namespace {

struct Geometry {
  int axis;  ///< The channel axis. Earlier axes are the batch, and later ones are spatial.
  std::int64_t channels;
  ops::Window slides;

  explicit Geometry(Layer& layer)
      : axis(layer.axis(1)),
        channels(layer.bottom().dim(axis)),
        slides(read_dilated_window(layer.params(), layer.bottom().rank() - axis - 1)) {
    layer.params().ignore({"force_nd_im2col"});
    if (slides.empty() || slides.size() > 3) {
      fail("the bottom {} must have one to three spatial axes after axis {}", layer.bottom().shape(), axis);
    }
  }

  /// Applies `work`, which takes one batch axis, to each bottom.
  template <class Work>
  std::vector<Tensor> map(Layer& layer, const Work& work) const {
    std::vector<Tensor> tops;
    for (const Tensor& x : layer.bottoms()) {
      if (x.shape() != layer.bottom().shape()) {
        fail("its bottoms must have one shape, not {} and {}", layer.bottom().shape(), x.shape());
      }
      const Tensor y = work(x.reshape(splice(x.shape(), 0, axis, {count(x, 0, axis)})));
      tops.push_back(y.reshape(splice(y.shape(), 0, 1, splice(x.shape(), axis, x.rank(), {}))));
    }
    return tops;
  }
};

/// Caffe rounds the number of windows towards zero. So a kernel that overhangs the padded bottom by less than
/// a stride still has one window, which reads zeros there.
ops::Window fit_first_window(ops::Window slides, const Tensor& x) {
  for (int axis = 2; auto& [kernel, stride, dilation, before, after] : slides) {
    const std::int64_t overhang = (kernel - 1) * dilation + 1 - (before + x.dim(axis++) + after);
    if (overhang > 0 && overhang < stride) after += overhang;
  }
  return slides;
}

struct Filters {
  std::int64_t groups;
  Tensor weights;
  std::optional<Tensor> bias;

  Tensor add_bias(Program& program, const Tensor& y) const {
    return bias ? add(program, y, along(y, 1, *bias)) : y;
  }
};

Filters read_filters(Layer& layer, const Geometry& geometry, std::int64_t groups, bool transposed) {
  const std::int64_t features = read_count(layer.params(), "num_output");
  groups = read_count(layer.params(), "group", groups);
  if (geometry.channels % groups != 0 || features % groups != 0) {
    fail("group, {}, must divide num_output, {}, and the bottom's {} channels", groups, features,
         geometry.channels);
  }
  const Shape sides =
      transposed ? Shape{geometry.channels, features / groups} : Shape{features, geometry.channels / groups};
  Filters filters{
      groups, layer.next_blob(splice(kernel_of(geometry.slides), 0, 0, sides), "weight_filler"), {}};
  if (layer.params().flag("bias_term", true)) filters.bias = layer.next_blob({features}, "bias_filler");
  return filters;
}

std::vector<Tensor> deconvolution(Layer& layer, Program& program) {
  const Geometry geometry(layer);
  const Filters filters = read_filters(layer, geometry, 1, true);
  layer.grid().spread(geometry.slides);
  return geometry.map(layer, [&](const Tensor& x) {
    return filters.add_bias(
        program, conv_transpose(program, x, filters.weights, to_window(geometry.slides), filters.groups));
  });
}

std::vector<Tensor> im2col(Layer& layer, Program& /*program*/) {
  const Geometry geometry(layer);
  layer.params().ignore({"num_output", "bias_term", "group"});
  return geometry.map(layer, [&](const Tensor& x) {
    const Tensor taps = unfold(x, fit_first_window(geometry.slides, x), zero_like(layer.graph(), x));
    return taps.reshape(splice(taps.shape(), 1, 3, {count(taps, 1, 3)}));
  });
}

}  // namespace

std::vector<Tensor> convolution(Layer& layer, Program& program, std::int64_t groups) {
  const Geometry geometry(layer);
  const Filters filters = read_filters(layer, geometry, groups, false);
  layer.grid().slide(geometry.slides);
  return geometry.map(layer, [&](const Tensor& x) {
    const Window window = to_window(fit_first_window(geometry.slides, x));
    return filters.add_bias(program, conv(program, x, filters.weights, window, filters.groups));
  });
}

LayerTypes convolution_layers() {
  const auto dense = [](Layer& layer, Program& program) { return convolution(layer, program, 1); };
  return {
      {"Convolution", "convolution_param", dense, Learns::always},
      {"Deconvolution", "convolution_param", deconvolution, Learns::always},
      {"Im2col", "convolution_param", im2col},
  };
}

}  // namespace plait::nn::caffe
