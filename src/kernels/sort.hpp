#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// A SortKernel's spare room has this many bytes more than the line.
inline constexpr std::size_t kSortPadding = 64;

/// Sorts a contiguous line stably, with NaN as the largest. None of the three ranges overlap.
using SortKernel = void (*)(const std::byte* from, std::byte* into, std::int64_t length, bool is_descending,
                            std::byte* spare);
/// `dtype` has four or eight bytes.
SortKernel sort_kernel(DType dtype);

}  // namespace plait::cpu
