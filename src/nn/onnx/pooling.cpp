#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators.hpp"
#include "nn/onnx/window.hpp"

namespace plait::nn::onnx {
namespace {

/// With ceil_mode, a last window may hang over the end, unless it would start past the input. Padding takes
/// no part in pooling, so more of it makes room.
ops::Window with_overhang(Node& node, const Tensor& x, ops::Window slides) {
  if (!node.flag("ceil_mode")) return slides;
  for (int i = 0; i < std::ssize(slides); ++i) {
    ops::Slide& slide = slides[i];
    const std::int64_t end = slide.pad_before + x.dim(2 + i);
    const std::int64_t room = end + slide.pad_after - span_of(slide);
    if (room <= -slide.stride) continue;  // not even one window, which the op refuses
    std::int64_t last_start = round_up(room, slide.stride);
    if (last_start >= end) last_start -= slide.stride;
    slide.pad_after = std::max<std::int64_t>(last_start + span_of(slide) - end, 0);
  }
  return slides;
}

Tensor pool_max(Node& node, Program& program) {
  node.ignore("storage_order");  // of the indices, which are not supported
  const Tensor x = node.input(0);
  const auto kernel = node.get<Shape>("kernel_shape");
  const Window window = to_window(with_overhang(node, x, read_window(node, x, kernel)));
  const bool is_bytes = x.dtype() == DType::int8 || x.dtype() == DType::uint8;
  return as_type(program,
                 max_pool(program, is_bytes ? as_type(program, x, DType::float32) : x, kernel, window),
                 x.dtype());
}

/// For each of `count` windows, its taps on the input as a share of those on the padded input.
std::vector<double> coverage(const ops::Slide& slide, std::int64_t extent, std::int64_t count) {
  check_table(count);
  const ops::Slide from_corner{slide.kernel, slide.stride, slide.dilation};
  const std::int64_t padded = slide.pad_before + extent + slide.pad_after;
  std::vector<double> shares(count);
  for (std::int64_t i = 0; i < count; ++i) {
    shares[i] = static_cast<double>(slide.taps(i, extent).count()) /
                static_cast<double>(from_corner.taps(i, padded).count());
  }
  return shares;
}

Tensor pool_average(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const auto kernel = node.get<Shape>("kernel_shape");
  const ops::Window slides = read_window(node, x, kernel);
  const Tensor y = average_pool(program, x, kernel, to_window(with_overhang(node, x, slides)));

  const bool counts_padding = node.flag("count_include_pad");
  std::optional<Tensor> share;
  for (int axis = 2; counts_padding && axis < x.rank(); ++axis) {
    const ops::Slide& slide = slides[axis - 2];
    if (slide.pad_before + slide.pad_after == 0) continue;
    const Array shares = to_array(x.dtype(), {y.dim(axis)}, coverage(slide, x.dim(axis), y.dim(axis)));
    const Tensor line = along(y, axis, node.constant(shares));
    share = share ? mul(program, *share, line) : line;
  }
  return as_type(program, share ? mul(program, y, *share) : y, node.input(0).dtype());
}

Tensor over_pixels(Program& program, Reduction reduction, const Tensor& x) {
  expect_least_rank("the input", x, 2);
  return reduce(program, reduction, x, axis_range(2, x.rank()), true);
}

Lowering global_pool(Reduction reduction) {
  return [reduction](Node& node, Program& program) { return over_pixels(program, reduction, node.input(0)); };
}

Tensor global_lp_pool(Node& node, Program& program) {
  const std::int64_t p = node.integer("p", 2);
  if (p < 1) fail("p must be at least 1, not {}", p);
  const Tensor powers = pow(program, abs(program, widen(program, node.input(0))), p);
  const Tensor norm = pow(program, over_pixels(program, Reduction::sum, powers), 1 / static_cast<double>(p));
  return as_type(program, norm, node.input(0).dtype());
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", pool_average},
      {"GlobalAveragePool", global_pool(Reduction::mean)},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool(Reduction::max)},
      {"MaxPool", pool_max},
  };
}

}  // namespace plait::nn::onnx
