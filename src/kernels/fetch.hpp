#pragma once

#include <cstddef>
#include <cstdint>

namespace plait::cpu {

/// Prefetches the cache line `bytes` past `place`, which need not be in the same array.
[[gnu::always_inline]] inline void fetch(const void* place, std::size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) + bytes));
}

}  // namespace plait::cpu
