// Views that the ops and the libraries build from the public ones.
#pragma once

#include <cstdint>

#include "plait/ops.hpp"

namespace plait::graph {

/// The axes in [first, last).
Axes axis_range(int first, int last);

/// `x` with axis `from` moved to the place `to`, and the others in their order.
Tensor move_axis(const Tensor& x, std::int64_t from, std::int64_t to);

/// A vector, viewed so that it broadcasts along `axis` of any tensor of `rank`.
Tensor on_axis(const Tensor& vector, int axis, int rank);

/// `x` as a matrix, with a row for each position of its first `axes` axes.
Tensor as_rows(const Tensor& x, int axes);

/// Windows of `length` elements, `step` apart, along `axis`, which becomes the two axes [windows, length].
/// They may overlap, so the view must only be read.
Tensor sliding_windows(const Tensor& x, int axis, std::int64_t length, std::int64_t step);

/// `x` with `before` and `after` copies of the scalar `fill` along `axis`. Unlike the result of `pad`, it
/// views `x`, so it costs nothing unless it is read.
Tensor pad_axis(const Tensor& x, int axis, std::int64_t before, std::int64_t after, const Operand& fill = 0);

}  // namespace plait::graph
