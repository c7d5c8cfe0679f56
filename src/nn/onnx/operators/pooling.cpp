#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/neighbours.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "nn/onnx/operators/window.hpp"
#include "ops/overlap_add.hpp"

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

/// Where in the flattened `x` each window's maximum first occurs.
Tensor peak_indices(Node& node, Program& program, const Tensor& x, const ops::Window& slides) {
  Tensor positions = peak_positions(program, x, slides);
  if (node.flag("storage_order")) {
    Tensor rest = std::exchange(positions, filled(node.graph(), DType::int64, {}, 0));
    for (int axis = x.rank() - 1; axis >= 2; --axis) {
      positions = add(program, mul(program, positions, x.dim(axis)), rem(program, rest, x.dim(axis)));
      rest = div(program, rest, x.dim(axis));
    }
  }
  const Tensor planes = node.graph()
                            .arange(x.dim(0) * x.dim(1))
                            .reshape(splice(Shape(x.rank() - 2, 1), 0, 0, {x.dim(0), x.dim(1)}));
  return add(program, positions, mul(program, planes, element_count(splice(x.shape(), 0, 2, {}))));
}

std::vector<Tensor> pool_max(Node& node, Program& program) {
  node.ignore("storage_order");
  const Tensor x = node.input(0);
  const auto kernel = node.get<Shape>("kernel_shape");
  const ops::Window slides = with_overhang(node, x, read_window(node, x, kernel));
  const bool is_bytes = x.dtype() == DType::int8 || x.dtype() == DType::uint8;
  const Tensor wide = is_bytes ? as_type(program, x, DType::float32) : x;
  const Tensor y = as_type(program, max_pool(program, wide, kernel, to_window(slides)), x.dtype());
  if (!node.is_wanted(1)) return {y};
  return {y, peak_indices(node, program, wide, slides)};
}

Tensor unpool_max(Node& node, Program& program) {
  const Tensor x = node.input(0);
  if (node.input(1).shape() != x.shape())
    fail("the indices {} do not suit the input {}", node.input(1).shape(), x.shape());
  const ops::Window slides = read_explicit_window(node, x, node.get<Shape>("kernel_shape"));
  Shape shape = x.shape();
  for (std::size_t i = 0; i < slides.size(); ++i) {
    const ops::Slide& slide = slides[i];
    shape[2 + i] = element_count({shape[2 + i], slide.stride}) - slide.stride + slide.kernel -
                   slide.pad_before - slide.pad_after;
  }
  if (node.has_input(2) && node.integers(2) != shape) {
    fail(
        "output_shape {} is ambiguous, as the window implies {}: "
        "the standard's tests count the indices in the one, and ONNX Runtime in the other",
        node.integers(2), shape);
  }
  return scatter(program, filled(node.graph(), x.dtype(), shape, 0).flatten(), node.input(1), x)
      .reshape(shape);
}

/// Adds columns [batch, channels * taps, windows] back into the images that they would be taken from.
Tensor columns_to_image(Node& node, Program& program) {
  const Tensor x = node.input(0);
  expect_rank("the input", x, 3);
  const Shape extents = node.integers(1);
  const Tensor image = zero_like(node.graph(), x).broadcast_to(splice(extents, 0, 0, {1, 1}));
  const Shape kernel = node.integers(2);
  const ops::Window slides = read_explicit_window(node, image, kernel);
  const Shape counts = window_counts(slides, extents);
  const std::int64_t taps = element_count(kernel);
  if (x.dim(1) % taps != 0 || x.dim(2) != element_count(counts))
    fail("the input {} does not suit {} windows of {} taps", x.shape(), element_count(counts), taps);
  const Shape shape = splice(counts, 0, 0, splice(kernel, 0, 0, {x.dim(0), x.dim(1) / taps}));
  const Tensor wide = x.dtype() == DType::float16 ? widen(program, x) : x;
  const Tensor sums =
      graph::apply(program, std::make_shared<ops::OverlapAdd>(slides, extents), {wide.reshape(shape)});
  return as_type(program, sums, x.dtype());
}

Tensor pool_average(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const auto kernel = node.get<Shape>("kernel_shape");
  const ops::Window slides = read_window(node, x, kernel);
  const Tensor y = average_pool(program, x, kernel, to_window(with_overhang(node, x, slides)));

  const bool counts_padding = node.flag("count_include_pad");
  return as_type(program, counts_padding ? counting_padding(node.graph(), program, y, x, slides) : y,
                 node.input(0).dtype());
}

Tensor over_pixels(Program& program, Reduction reduction, const Tensor& x) {
  expect_least_rank("the input", x, 2);
  return reduce(program, reduction, x, axis_range(2, x.rank()), true);
}

Lowering global_pool(Reduction reduction) {
  return [reduction](Node& node, Program& program) { return over_pixels(program, reduction, node.input(0)); };
}

/// The p-norm, where `total` sums.
template <class Total>
Tensor norm(Node& node, Program& program, const Total& total) {
  const std::int64_t p = node.integer("p", 2);
  if (p < 1) fail("p must be at least 1, not {}", p);
  const Tensor powers = pow(program, abs(program, widen(program, node.input(0))), p);
  return as_type(program, pow(program, total(powers), 1 / static_cast<double>(p)), node.input(0).dtype());
}

Tensor global_lp_pool(Node& node, Program& program) {
  return norm(node, program, [&](const Tensor& x) { return over_pixels(program, Reduction::sum, x); });
}

Tensor lp_pool(Node& node, Program& program) {
  return norm(node, program, [&](const Tensor& x) {
    const auto kernel = node.get<Shape>("kernel_shape");
    const Window window = to_window(with_overhang(node, x, read_window(node, x, kernel)));
    const Tensor ones = filled(node.graph(), x.dtype(), splice(kernel, 0, 0, {x.dim(1), 1}), 1);
    return conv(program, x, ones, window, x.dim(1));
  });
}

}  // namespace

Operators pooling_operators() {
  return {
      {"AveragePool", pool_average},
      {"Col2Im", columns_to_image, kFixed, {1, 2}},
      {"GlobalAveragePool", global_pool(Reduction::mean), kOpen},
      {"GlobalLpPool", global_lp_pool},
      {"GlobalMaxPool", global_pool(Reduction::max), kOpen},
      {"LpPool", lp_pool},
      {"MaxPool", pool_max},
      {"MaxUnpool", unpool_max, kFixed, {2}},
  };
}

}  // namespace plait::nn::onnx
