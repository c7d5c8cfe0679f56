// Ways of indexing that only networks use. Each is a `gather` or `scatter` at offsets that it works out.
// Negative indices count from the end, and one out of range is an error at run time.
#pragma once

#include <optional>

#include "plait/plait.hpp"

namespace plait::nn {

/// Like `take_along_axis`, but nothing broadcasts, and `indices` may be shorter than `x` along the other
/// axes.
Tensor gather_elements(Program& program, const Tensor& x, const Tensor& indices, int axis);

/// The parts of `x` whose leading coordinates the last axis of `indices` lists. The first `batch_axes` axes
/// of the two correspond.
Tensor gather_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                    int batch_axes = 0);

// These give `x` with `updates` put where the gather of the same name would read.
Tensor scatter_elements(Program& program, const Tensor& x, const Tensor& indices, const Tensor& updates,
                        int axis, std::optional<Reduction> reduction);
Tensor scatter_parts(Graph& graph, Program& program, const Tensor& x, const Tensor& indices,
                     const Tensor& updates, std::optional<Reduction> reduction);

/// `cache` with `update` written along `axis`, from a separate start for each position of the first axis. If
/// it `wraps`, what would pass the end goes on from the beginning.
Tensor scatter_runs(Graph& graph, Program& program, const Tensor& cache, const Tensor& update, int axis,
                    const Tensor& starts, bool wraps = false);

}  // namespace plait::nn
