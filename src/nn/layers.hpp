// Pieces of layers, whatever file they come from.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "ops/window.hpp"
#include "plait/plait.hpp"

namespace plait::nn {

using graph::as_type;  // NOLINT(misc-unused-using-decls): the importers use it throughout

/// The axes in [first, last).
Axes axis_range(int first, int last);

/// `list` with negative axes counted from the end. Refuses one that is out of range or repeated.
Axes to_axes(const Shape& list, std::size_t rank);

void expect_rank(std::string_view what, const Tensor& x, int rank);
void expect_least_rank(std::string_view what, const Tensor& x, int rank);

/// Refuses a table of `length` entries, which the host is about to make, if it is past the limit.
void check_table(std::int64_t length);

/// Views a vector so that it broadcasts along `axis` of `x`. Refuses one of another length.
Tensor along(const Tensor& x, int axis, const Tensor& vector);

/// `x` with `before` and `after` copies of the scalar `fill` along `axis`, as a view.
Tensor pad_axis(const Tensor& x, int axis, std::int64_t before, std::int64_t after, const Tensor& fill);

/// `x` with axis `from` moved to the place `to`, and the others in their order.
Tensor move_axis(const Tensor& x, std::int64_t from, std::int64_t to);

/// `x` in parts of `sizes` along `axis`. Refuses sizes that do not add up to its extent.
std::vector<Tensor> cut(const Tensor& x, int axis, const Shape& sizes);

Tensor zero_like(Graph& graph, const Tensor& x);

/// One constant element, broadcast to `shape`.
Tensor filled(Graph& graph, DType dtype, const Shape& shape, double value);

/// Floats of at least 32 bits, for formulas of several steps. Refuses what is not floating point.
Tensor widen(Program& program, const Tensor& x);

/// log(1 + x) for any x below infinity, accurate where x is tiny too.
Tensor log_one_plus(Program& program, const Tensor& x);

/// All but the kernel of `slides`, as the public ops take it.
Window to_window(const ops::Window& slides);

}  // namespace plait::nn
