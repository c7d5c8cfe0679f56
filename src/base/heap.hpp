#pragma once

#include <cstddef>

namespace plait {

/// Asks for huge pages in the part of the heap that the next allocations will take, for work that is about to
/// fill many vectors with so many bytes in all. Each is too small for a huge page of its own, and faults on
/// small pages cost ten times as much. It touches no memory.
void prefer_huge_heap(std::size_t bytes);

}  // namespace plait
