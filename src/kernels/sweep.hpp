#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// Where the elements of one value lie: a whole vector, or a ring that holds the latest.
template <class T>
struct Place {
  T* data;
  std::int64_t mask;

  T* at(std::int64_t index) const { return data + (index & mask); }
};

/// An instruction for a machine with one accumulator. Values are the positions of Places.
struct Move {
  enum class Kind : std::uint8_t {
    fetch,  ///< Prefetches later elements.
    load,
    store,
    add,
    subtract,
    subtract_from,
    multiply,
    sum,   ///< Adds the accumulator to the total of `value`. No other move may do so too.
    call,  ///< Computes `value` from `left` and `right`, in memory, and spoils the accumulator.
  };

  Kind kind;
  int value;
  // The rest describe a call.
  int left = 0;
  int right = 0;
  MapKernel kernel = nullptr;
  ops::ElementLoop loop = nullptr;  ///< Used where there is no kernel.
};

/// No move takes more at once, so a value that repeats needs no longer a ring.
inline constexpr std::int64_t kMostMovedBytes = 512;

template <class T>
struct SweepKernels {
  /// Makes the moves for elements [first, end), which wrap round no ring, and sets `totals` for those that
  /// sum.
  void (*run)(std::span<const Move> moves, const Place<T>* places, std::int64_t first, std::int64_t end,
              T* totals);
};
PerType<SweepKernels> sweep_kernels();

}  // namespace plait::cpu
