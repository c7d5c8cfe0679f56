#include "nn/layers.hpp"

#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"

namespace plait::nn {

Axes to_axes(const Shape& list, std::size_t rank) {
  if (rank > limits::kRank) fail("a rank of {} is past the limit of {}", rank, limits::kRank);
  Axes axes;
  for (const std::int64_t entry : list) {
    const int axis = normalize_axis(entry, rank);
    if (std::ranges::count(axes, axis) > 0) fail("the axes {} name axis {} twice", list, axis);
    axes.push_back(axis);
  }
  return axes;
}

void expect_rank(std::string_view what, const Tensor& x, int rank) {
  if (x.rank() != rank) fail("{} must have {} axes, but its shape is {}", what, rank, x.shape());
}

void expect_least_rank(std::string_view what, const Tensor& x, int rank) {
  if (x.rank() < rank) fail("{} must have at least {} axes, but its shape is {}", what, rank, x.shape());
}

Tensor along(const Tensor& x, int axis, const Tensor& vector) {
  expect_fixed(extent_of(x, axis), "an axis must be as long as a vector");
  if (vector.shape() != Shape{x.dim(axis)}) {
    fail("axis {} of {} needs a vector of {} values, not the shape {}", axis, x.shape(), x.dim(axis),
         vector.shape());
  }
  return on_axis(vector, axis, x.rank());
}

std::vector<Tensor> cut(const Tensor& x, int axis, const Shape& sizes) {
  expect_fixed(extent_of(x, axis), "an axis must be split");
  std::vector<Tensor> parts;
  std::int64_t begin = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > x.dim(axis) - begin) break;
    parts.push_back(x.slice(axis, begin, begin + size));
    begin += size;
  }
  if (begin != x.dim(axis) || parts.size() != sizes.size())
    fail("cannot split axis {} of {} into parts of the sizes {}", axis, x.shape(), sizes);
  return parts;
}

Tensor positions_along(Program& program, const Tensor& x, int axis) {
  const Tensor all = graph::iota_beside(program, x, x.dim(axis));
  return graph::with_extent(all, 0, extent_of(x, axis));
}

void expect_whole_batch(const Tensor& a, bool shares_weights) {
  bool is_outermost = true;
  for (int axis = 0; axis + 1 < a.rank(); ++axis) {
    const graph::Extent length = graph::extent_of(a, axis);
    if (shares_weights ? !is_outermost && length.hint() : axis + 2 < a.rank())
      expect_fixed(length, "a batch must be whole");
    is_outermost = is_outermost && a.dim(axis) <= 1;
  }
}

Tensor zero_like(Graph& graph, const Tensor& x) { return graph.constant(Array::zeros(x.dtype(), {})); }

Tensor filled(Graph& graph, DType dtype, const Shape& shape, double value) {
  return graph.constant(to_array(dtype, {}, std::vector{value})).broadcast_to(shape);
}

Tensor widen(Program& program, const Tensor& x) {
  if (!is_float(x.dtype())) fail("the input must be of a floating-point type, not {}", x.dtype());
  return x.dtype() == DType::float16 ? as_type(program, x, DType::float32) : x;
}

Tensor log_one_plus(Program& program, const Tensor& x) {
  // Kahan's form: scaling by x / kept makes up for what rounding takes from 1 + x.
  const Tensor sum = add(program, x, 1);
  const Tensor kept = sub(program, sum, 1);
  return where(program, equal(program, kept, 0), x, mul(program, log(program, sum), div(program, x, kept)));
}

Tensor resample(Program& program, const Tensor& x, const ops::Resize::Method& method,
                std::vector<ops::Resize::Change> changes) {
  std::erase_if(changes, std::mem_fn(&ops::Resize::Change::is_identity));
  std::ranges::sort(changes, {}, &ops::Resize::Change::axis);
  Tensor y = x;
  if (method.interpolation == ops::Interpolation::nearest) {
    if (size_of(x.dtype()) < 4) y = as_type(program, x, DType::float32);
  } else if (is_integer(x.dtype())) {
    y = cast(program, x, size_of(x.dtype()) == 1 ? DType::float32 : DType::float64);
  } else {
    y = widen(program, x);
  }
  while (!changes.empty()) {
    const auto first = changes.end() - std::min<std::int64_t>(2, std::ssize(changes));
    y = graph::apply(program, std::make_shared<ops::Resize>(method, std::vector(first, changes.end())), {y});
    changes.erase(first, changes.end());
  }
  return y;
}

Tensor peak_positions(Program& program, const Tensor& x, const ops::Window& slides) {
  const Tensor wide = is_wide_float(x.dtype()) ? x : as_type(program, x, DType::float32);
  return graph::apply(program, std::make_shared<ops::PeakPositions>(slides), {wide});
}

Window to_window(const ops::Window& slides) {
  Window window;
  for (const ops::Slide& slide : slides) {
    window.strides.push_back(slide.stride);
    window.dilations.push_back(slide.dilation);
    window.pad_before.push_back(slide.pad_before);
    window.pad_after.push_back(slide.pad_after);
  }
  return window;
}

}  // namespace plait::nn
