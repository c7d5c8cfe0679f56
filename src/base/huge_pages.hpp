#pragma once

#include <cstddef>

namespace plait {

/// Asks for huge pages behind as much of this memory as they can cover. It must not have been touched yet.
/// Huge pages cut page faults and TLB misses.
void prefer_huge_pages(void* data, std::size_t bytes);

}  // namespace plait
