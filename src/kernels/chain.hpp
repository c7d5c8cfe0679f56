#pragma once

#include <vector>

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// Where a tile of one value lies. A mask of 0 makes it one number for each row, or else a spill of the
/// accumulator.
struct Place {
  std::byte* data;
  std::int64_t pitch;  ///< In elements.
  std::int64_t mask;   ///< For the column.
};

/// An instruction for a machine with one accumulator, which holds several vectors.
struct Move {
  enum class Kind : std::uint8_t {
    // These combine the accumulator with a value.
    load,
    add,
    subtract,
    subtract_from,
    multiply,
    divide,
    divide_into,
    minimum,
    maximum,
    // These combine it with the product of a value and a factor, which is rounded first.
    add_product,
    subtract_product,
    // These take it alone.
    square,
    negate,
    abs,
    sqrt,
    round,
    // These leave it as it is.
    store,
    fetch,       ///< Prefetches later elements. These come first in a Chain.
    sum,         ///< Adds it to the total of its row. The value is a position in `Chain::totals`.
    accumulate,  ///< Adds it to the totals of its columns, which the first row starts.
  };

  Kind kind;
  bool is_repeated;  ///< Whether the value, or a product's factor, has one number for each row.
  std::uint8_t value;
  std::uint8_t factor = 0;
};

/// Arithmetic in one float type. Values are the positions of Places.
struct Chain {
  static constexpr std::size_t kMostSums = 32;
  /// No spill of the accumulator is larger.
  static constexpr std::size_t kSpillBytes = 1024;

  std::vector<Move> moves;
  /// The Places that get the sum of each row.
  std::vector<int> totals;
  /// Whether an element may be computed twice, so that a row can end with whole vectors.
  bool may_repeat = false;
};

using ChainKernel = void (*)(const Chain& chain, const Place* places, std::int64_t rows,
                             std::int64_t columns);
/// `dtype` is float32 or float64.
ChainKernel chain_kernel(DType dtype);

}  // namespace plait::cpu
