// Reading and writing elements at positions that are data. Each becomes a gather or scatter of whole rows.
// Negative indices count from the end, and one out of range is an error at run time.
#pragma once

#include <optional>

#include "ops/function.hpp"
#include "plait/plait.hpp"

namespace plait::nn {

/// The int64 vector 0, `step`, 2 * `step` and so on.
Tensor iota(Graph& graph, std::int64_t count, std::int64_t step = 1);

/// A vector, viewed so that it broadcasts along `axis` of any tensor of `rank`.
Tensor on_axis(const Tensor& vector, int axis, int rank);

/// `x` as a matrix, with a row for each position of its first `axes` axes.
Tensor as_rows(const Tensor& x, int axes);

/// NumPy's `take_along_axis`, but that `indices` may be shorter than `x` along the other axes.
Tensor gather_elements(Graph& graph, Program& program, const Tensor& x, const Tensor& indices, int axis);

/// The parts of `x` whose leading coordinates the last axis of `indices` lists. The first `batch_axes` axes
/// of the two correspond.
Tensor gather_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                    int batch_axes = 0);

/// How an update joins what is there. Empty to replace it, and then the last update wins.
using Combine = std::optional<ops::Function>;

/// `x` with `updates` put in the rows of `as_rows(x, axes)` that `rows` names.
Tensor scatter_rows(Program& program, const Tensor& x, int axes, const Tensor& rows, const Tensor& updates,
                    Combine combine = {});

// `x` with `updates` put where the gather of the same name would read.
Tensor scatter_elements(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                        const Tensor& updates, int axis, Combine combine = {});
Tensor scatter_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                     const Tensor& updates, Combine combine = {});

/// `cache` with `update` written along `axis`, from a start that each position of the first axis has for
/// itself. If it `wraps`, what would pass the end goes on from the beginning.
Tensor scatter_runs(Graph& graph, Program& program, const Tensor& cache, const Tensor& update, int axis,
                    const Tensor& starts, bool wraps = false);

}  // namespace plait::nn
