// Layers that several forks have, with one meaning.
#include "nn/caffe/layer_types.hpp"

namespace plait::nn::caffe {
namespace {

Tensor relu6(Layer& layer, Program& program) {
  const float slope = layer.params().real("negative_slope", 0);
  const Tensor& x = layer.bottom();
  return slope == 0 ? clamp(program, x, 0, 6) : minimum(program, rectify(program, x, slope), 6);
}

std::vector<Tensor> depthwise_convolution(Layer& layer, Program& program) {
  return convolution(layer, program, layer.picture().dim(1));
}

/// a * x + y, where `a` has a value for each channel of each image.
Tensor axpy(Layer& layer, Program& program) {
  const Tensor& a = layer.bottom(0);
  const Tensor& x = layer.bottom(1);
  const Tensor& y = layer.bottom(2);
  expect_rank("the second bottom", x, 4);
  const Shape factors = {x.dim(0), x.dim(1), 1, 1};
  if (y.shape() != x.shape() || (a.shape() != factors && a.shape() != splice(factors, 2, 4, {}))) {
    fail("its bottoms must be {0}, {1} and {1}, not {2}, {1} and {3}", factors, x.shape(), a.shape(),
         y.shape());
  }
  return add(program, mul(program, x, a.reshape(factors)), y);
}

Tensor shuffle_channel(Layer& layer, Program& /*program*/) {
  const Tensor& x = layer.picture();
  const std::int64_t groups = read_count(layer.params(), "group", 1);
  if (x.dim(1) % groups != 0) fail("group, {}, must divide the bottom's {} channels", groups, x.dim(1));
  return x.reshape(splice(x.shape(), 1, 2, {groups, x.dim(1) / groups})).transpose(1, 2).reshape(x.shape());
}

ops::Resize::Change resized(const Tensor& x, int axis, std::int64_t extent) {
  const auto from = static_cast<double>(x.dim(axis));
  const auto to = static_cast<double>(extent);
  return {axis, from, to, {to, from}};
}

/// Repeats each pixel. SegNet's layer of this name, which unpools, has a second bottom and is refused.
Tensor upsample(Layer& layer, Program& program) {
  const Tensor& x = layer.picture();
  const std::int64_t scale = read_count(layer.params(), "scale");
  const auto change = [&](int axis) { return resized(x, axis, element_count({x.dim(axis), scale})); };
  return resample(program, x, {}, {change(2), change(3)});
}

/// The top's extent along `axis`, for a bottom that has `extent` once it is cropped.
std::int64_t interpolated_extent(Layer& layer, int axis, std::int64_t extent) {
  const Fields& params = layer.params();
  if (params.has("shrink_factor") || params.has("zoom_factor")) {
    const std::int64_t gaps = (extent - 1) / read_count(params, "shrink_factor", 1);
    return element_count({gaps, read_count(params, "zoom_factor", 1)}) + 1;
  }
  if (layer.bottom_count() < 2) return read_count(params, axis == 2 ? "height" : "width");
  expect_rank("the second bottom", layer.bottom(1), 4);
  return layer.bottom(1).dim(axis);
}

/// DeepLab's bilinear resizing, which keeps the corners where they are.
Tensor interp(Layer& layer, Program& program) {
  Tensor x = layer.picture();
  const std::int64_t before = read_count(layer.params(), "pad_beg", 0, INT32_MIN);
  const std::int64_t after = read_count(layer.params(), "pad_end", 0, INT32_MIN);
  std::vector<ops::Resize::Change> changes;
  for (const int axis : {2, 3}) {
    const std::int64_t extent = x.dim(axis) + before + after;
    if (before > 0 || after > 0 || extent < 1) {
      fail("pad_beg and pad_end must be at most 0, and leave some of the bottom {}", layer.bottom().shape());
    }
    x = x.slice(axis, -before, extent - before);
    changes.push_back(resized(x, axis, interpolated_extent(layer, axis, extent)));
  }
  return resample(program, x, {ops::Interpolation::linear, ops::Resize::Coordinates::align_corners}, changes);
}

}  // namespace

LayerTypes fork_layers() {
  return {
      {"Axpy", "", axpy},
      {"ConvolutionDepthwise", "convolution_param", depthwise_convolution, Learns::always},
      {"DepthwiseConvolution", "convolution_param", depthwise_convolution, Learns::always},
      {"Interp", "interp_param", interp},
      {"ReLU6", "relu6_param", relu6},
      {"ShuffleChannel", "shuffle_channel_param", shuffle_channel},
      {"Upsample", "upsample_param", upsample},
  };
}

}  // namespace plait::nn::caffe
