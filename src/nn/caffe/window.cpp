#include "nn/caffe/window.hpp"

#include <algorithm>

#include "base/limits.hpp"

namespace plait::nn::caffe {
namespace {

/// `name` is given once for all axes or once for each; or else as `stem`_h and `stem`_w.
Shape read_per_axis(const Fields& params, std::string_view name, std::string_view stem, int rank,
                    std::int64_t least) {
  Shape values = params.list<std::int64_t>(name);
  const std::string height = fmt::format("{}_h", stem);
  const std::string width = fmt::format("{}_w", stem);
  if (params.has(height) || params.has(width)) {
    if (!values.empty()) fail("give either {} or {} and {}, but not both", name, height, width);
    if (rank != 2) fail("{} and {} are for two spatial axes, but the bottom has {}", height, width, rank);
    for (const std::string& side : {height, width}) {
      values.push_back(least == 0 ? params.integer(side, 0) : params.get<std::int64_t>(side));
    }
  }
  if (values.empty() && stem == "kernel" && rank > 0)
    fail("it needs a kernel_size, or kernel_h and kernel_w");
  if (values.size() < 2) values = Shape(rank, values.empty() ? least : values[0]);
  const auto in_range = [&](std::int64_t value) { return value >= least && value <= limits::kWindow; };
  if (std::ssize(values) != rank || !std::ranges::all_of(values, in_range)) {
    fail("{} must be one number or {}, each from {} to {}, not {}", name, rank, least, limits::kWindow,
         values);
  }
  return values;
}

}  // namespace

ops::Window read_window(const Fields& params, int rank, const std::optional<Shape>& kernel) {
  const Shape extents = kernel ? *kernel : read_per_axis(params, "kernel_size", "kernel", rank, 1);
  const Shape strides = read_per_axis(params, "stride", "stride", rank, 1);
  const Shape pads = read_per_axis(params, "pad", "pad", rank, 0);
  ops::Window slides;
  for (int i = 0; i < rank; ++i) slides.push_back({extents[i], strides[i], 1, pads[i], pads[i]});
  return slides;
}

ops::Window read_dilated_window(const Fields& params, int rank) {
  ops::Window slides = read_window(params, rank);
  const Shape dilations = read_per_axis(params, "dilation", "dilation", rank, 1);
  for (int i = 0; i < rank; ++i) slides[i].dilation = dilations[i];
  return slides;
}

Shape kernel_of(const ops::Window& slides) {
  Shape kernel(slides.size());
  std::ranges::transform(slides, kernel.begin(), &ops::Slide::kernel);
  return kernel;
}

Tensor unfold(const Tensor& x, const ops::Window& slides, const Tensor& fill) {
  if (const std::int64_t taps = element_count(kernel_of(slides)); taps > limits::kTerms) {
    fail("a window of {} elements is past the limit of {}", taps, limits::kTerms);
  }
  Tensor taps = x.reshape(splice(x.shape(), 2, 2, {1}));
  // The axis that is unfolded last varies slowest.
  for (int axis = taps.rank() - 1; axis > 2; --axis) {
    const ops::Slide& slide = slides[axis - 3];
    const Tensor padded = pad_axis(taps, axis, slide.pad_before, slide.pad_after, fill);
    const std::int64_t starts = padded.dim(axis) - (slide.kernel - 1) * slide.dilation;
    if (starts < 1) fail("the kernel {} is larger than the padded bottom {}", kernel_of(slides), x.shape());
    std::vector<Tensor> parts;
    parts.reserve(slide.kernel);
    for (std::int64_t tap = 0; tap < slide.kernel; ++tap) {
      parts.push_back(padded.slice(axis, tap * slide.dilation, tap * slide.dilation + starts, slide.stride));
    }
    taps = concat(parts, 2);
  }
  return taps;
}

}  // namespace plait::nn::caffe
