// Tensors that kernels see as batches of matrices.
#pragma once

#include <string>

#include "backends/gpu/codegen/kernel.hpp"

namespace plait::gpu {

/// The axes [begin, end) of `layout`.
Layout axes_of(const Layout& layout, int begin, int end);

/// `tensor` with `axis` moved to the end.
Placed with_last(const Placed& tensor, int axis);

/// The first `batch_rank` axes of `tensor` are its batch, the last is its columns, and the rest are its rows.
/// Passes it, and defines `name_element(batch, row, column)` from `name_batch_at`, `name_row_at` and
/// `name_column_at`.
void pass_matrices(Kernel& kernel, const std::string& name, const Placed& tensor, int batch_rank);

}  // namespace plait::gpu
