// Index arithmetic, which brings any way of indexing down to a `gather` or `scatter` along one axis.
#pragma once

#include <cstdint>

#include "graph/lengths/extent.hpp"
#include "plait/graph.hpp"

namespace plait::graph {

/// The int64 numbers from 0 to `count` - 1. Unlike `Graph::arange`, it makes no table of them all.
Tensor iota(Graph& graph, Program& program, std::int64_t count);

/// `take_along_axis`, where `x` and `indices` have the same extents along the other axes.
Tensor gather_each(Program& program, const Tensor& x, const Tensor& indices, int axis);

/// `indices` into an axis of `extent`, counted from its start, times `stride`. One that is out of range is an
/// error at run time, which the gather could not tell: as an offset, it may only reach the next row.
Tensor checked_offsets(Program& program, const Tensor& indices, const Extent& extent, std::int64_t stride);

/// The row-major offsets in a tensor of `shape` of the elements at `indices` along `axis`, and at the first
/// `extents[i]` positions of each other axis i. Those extents must broadcast with the indices.
Tensor element_offsets(Program& program, const Shape& shape, const Tensor& indices, int axis,
                       const Shape& extents);

}  // namespace plait::graph
