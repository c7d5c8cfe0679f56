#pragma once

#include <cstddef>

namespace plait {

/// Asks for huge pages under as much as they can cover of some memory that is yet to be touched. They cut
/// page faults and TLB misses.
void prefer_huge_pages(void* data, std::size_t bytes);

}  // namespace plait
