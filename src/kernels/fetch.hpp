#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// Prefetches the cache line `bytes` past `place`, which need not be in the same array.
[[gnu::always_inline]] inline void fetch(const void* place, std::size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) + bytes));
}

/// The same, but only into the second-level cache, for what is needed later.
[[gnu::always_inline]] inline void fetch_early(const void* place, std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not leave its array
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(place) + bytes), 0, 2);
}

/// Prefetches rows that lie too far apart for the hardware to foresee them.
template <class T>
[[gnu::always_inline]] inline void fetch_rows(Rows<T> from, std::int64_t rows, std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t at = 0; at < columns * std::int64_t{sizeof(T)}; at += 64) fetch_early(from.at(row), at);
  }
}

}  // namespace plait::cpu
