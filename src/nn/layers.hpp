// Pieces of layers, whatever file they come from.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/shape.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/views.hpp"
#include "ops/vision/resize.hpp"
#include "ops/window.hpp"
#include "plait/plait.hpp"

namespace plait::nn {

// NOLINTBEGIN(misc-unused-using-decls): the importers use these throughout
using graph::as_rows;
using graph::as_type;
using graph::axis_range;
using graph::check_table;
using graph::expand;
using graph::expect_fixed;
using graph::Extent;
using graph::extent_of;
using graph::Extents;
using graph::extents_of;
using graph::has_lengths;
using graph::move_axis;
using graph::on_axis;
using graph::pad_axis;
// NOLINTEND(misc-unused-using-decls)

/// `list` with negative axes counted from the end. Refuses one that is out of range or repeated.
Axes to_axes(const Shape& list, std::size_t rank);

void expect_rank(std::string_view what, const Tensor& x, int rank);
void expect_least_rank(std::string_view what, const Tensor& x, int rank);

/// Views a vector so that it broadcasts along `axis` of `x`. Refuses one of another length.
Tensor along(const Tensor& x, int axis, const Tensor& vector);

/// `x` in parts of `sizes` along `axis`. Refuses sizes that do not add up to its extent.
std::vector<Tensor> cut(const Tensor& x, int axis, const Shape& sizes);

/// The int64 positions along `axis` of `x`, as a vector.
Tensor positions_along(Program& program, const Tensor& x, int axis);

/// Gives up on the lengths of a matmul's left-hand side that would be slower than exact shapes: those of its
/// batch, unless the whole batch `shares_weights` and its rows can be stacked with no gaps.
void expect_whole_batch(const Tensor& a, bool shares_weights);

Tensor zero_like(Graph& graph, const Tensor& x);

/// One constant element, broadcast to `shape`.
Tensor filled(Graph& graph, DType dtype, const Shape& shape, double value);

/// `x` as floats of at least 32 bits, for formulas of several steps. Refuses what is not floating point.
Tensor widen(Program& program, const Tensor& x);

/// log(1 + x) for any x below infinity, accurate where x is tiny too.
Tensor log_one_plus(Program& program, const Tensor& x);

/// `x` with any number of its axes resized. The result may be of a wider type.
Tensor resample(Program& program, const Tensor& x, const ops::Resize::Method& method,
                std::vector<ops::Resize::Change> changes);

/// Where in its plane each window's first maximum lies. `x` may be of any type.
Tensor peak_positions(Program& program, const Tensor& x, const ops::Window& slides);

/// All but the kernel of `slides`, as the public ops take it.
Window to_window(const ops::Window& slides);

}  // namespace plait::nn
