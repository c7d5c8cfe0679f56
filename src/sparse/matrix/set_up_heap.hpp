#pragma once

#include "base/heap.hpp"
#include "sparse/matrix/packed.hpp"

namespace plait::sparse {

/// Comes before balancing, and before each stage of a direct method's analysis, which would otherwise spend a
/// fifth of their time in page faults.
inline void prepare_heap_for(const Packed& matrix) {
  // About what their vectors take at one time.
  prefer_huge_heap(50 * matrix.pattern->entries + 300 * matrix.rows());
}

}  // namespace plait::sparse
