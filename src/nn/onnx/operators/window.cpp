#include "nn/onnx/operators/window.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"

namespace plait::nn::onnx {
namespace {

void check_list(std::string_view name, const Shape& values, std::size_t count, std::int64_t least) {
  const auto in_range = [&](std::int64_t value) { return value >= least && value <= limits::kWindow; };
  if (values.size() != count || !std::ranges::all_of(values, in_range)) {
    fail("{} must be {} numbers from {} to {}, not {}", name, count, least, limits::kWindow, values);
  }
}

}  // namespace

AutoPad read_auto_pad(Node& node) {
  return node.choice<AutoPad>("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Shape read_kernel(Node& node, const Tensor& weights) {
  expect_least_rank("the weights", weights, 3);
  Shape kernel = splice(weights.shape(), 0, 2, {});
  const Shape declared = node.find<Shape>("kernel_shape").value_or(kernel);
  if (declared != kernel) fail("kernel_shape is {}, but the weights are {}", declared, weights.shape());
  return kernel;
}

Shape read_window_list(Node& node, std::string_view name, std::size_t count, std::int64_t least) {
  Shape values = node.find<Shape>(name).value_or(Shape());
  if (values.empty()) values.assign(count, least);
  check_list(name, values, count, least);
  return values;
}

ops::Window read_explicit_window(Node& node, const Tensor& x, const Shape& kernel) {
  if (x.rank() < 3 || x.rank() > 5) {
    fail("the input must be [batch, channels] and one to three spatial axes, not {}", x.shape());
  }
  const std::size_t rank = x.rank() - 2;
  check_list("the kernel's shape", kernel, rank, 1);
  const Shape strides = read_window_list(node, "strides", rank, 1);
  const Shape dilations = read_window_list(node, "dilations", rank, 1);
  const Shape pads = read_window_list(node, "pads", 2 * rank, 0);
  ops::Window slides;
  for (std::size_t i = 0; i < rank; ++i) {
    slides.push_back({kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]});
  }
  return slides;
}

ops::Window read_window(Node& node, const Tensor& x, const Shape& kernel) {
  ops::Window slides = read_explicit_window(node, x, kernel);
  const AutoPad mode = read_auto_pad(node);
  if (mode == AutoPad::not_set) return slides;
  for (int i = 0; i < std::ssize(slides); ++i) {
    ops::Slide& slide = slides[i];
    const std::int64_t extent = x.dim(2 + i);
    const std::int64_t covered = (ceil_div(extent, slide.stride) - 1) * slide.stride + span_of(slide);
    const std::pair given{slide.pad_before, slide.pad_after};
    share_padding(slide, mode == AutoPad::valid ? 0 : covered - extent, mode);
    // The standard forbids giving both, but exporters do.
    if (given.first + given.second > 0 && given != std::pair{slide.pad_before, slide.pad_after}) {
      fail("pads and auto_pad contradict each other");
    }
  }
  return slides;
}

Shape window_counts(const ops::Window& slides, const Shape& extents) {
  const ops::Pool pool(ops::Pool::Kind::max, slides);
  return splice(pool.infer(std::array{ir::Type{DType::float32, splice(extents, 0, 0, {1, 1})}})[0].shape, 0,
                2, {});
}

void share_padding(ops::Slide& slide, std::int64_t total, AutoPad mode) {
  total = std::max<std::int64_t>(total, 0);
  slide.pad_before = mode == AutoPad::same_upper ? total / 2 : total - total / 2;
  slide.pad_after = total - slide.pad_before;
}

}  // namespace plait::nn::onnx
