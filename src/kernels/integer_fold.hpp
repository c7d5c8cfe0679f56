#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// Reduces each row to an element of `totals`.
using FoldKernel = void (*)(Rows<const std::byte> terms, std::byte* totals, std::int64_t rows,
                            std::int64_t columns);
/// Null for all but the common reductions of integers and bools.
FoldKernel integer_fold_kernel(ops::Reduce::Kind kind, DType dtype);

}  // namespace plait::cpu
