#pragma once

#include <cstddef>
#include <cstdint>

#include "base/memory.hpp"

namespace plait::ops {

/// Cuts aligned arrays from a workspace, for work that may not allocate. With no memory it only measures.
class Carver {
 public:
  Carver() = default;
  /// `memory` need not be aligned.
  explicit Carver(std::byte* memory)
      : memory_(memory + (kAlignment - reinterpret_cast<std::uintptr_t>(memory) % kAlignment) % kAlignment) {}

  template <class T>
  T* take(std::int64_t count) {
    T* const array = memory_ != nullptr ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    used_ += align(count * sizeof(T));
    return array;
  }

  /// The size of a workspace from which all that has been taken could be.
  std::size_t bytes() const { return used_ + kAlignment; }

 private:
  std::byte* memory_ = nullptr;
  std::size_t used_ = 0;
};

}  // namespace plait::ops
