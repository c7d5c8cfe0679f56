#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "base/huge_pages.hpp"

namespace plait {

template <class T>
struct RawAllocator : std::allocator<T> {
  RawAllocator() = default;
  template <class Other>
  explicit RawAllocator(const RawAllocator<Other>& /*other*/) {}

  // NOLINTBEGIN(*-shadowing-base-method): an allocator is used by its own type
  T* allocate(std::size_t count) {
    T* const data = std::allocator<T>::allocate(count);
    prefer_huge_pages(data, count * sizeof(T));
    return data;
  }
  // NOLINTEND(*-shadowing-base-method)

  void construct(T* /*place*/) noexcept {}
};

/// A long list of numbers, on huge pages. `resize` leaves new elements unset, so that the threads which fill
/// them are the first to touch them.
template <class T>
using RawVector = std::vector<T, RawAllocator<T>>;

}  // namespace plait
