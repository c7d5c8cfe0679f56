// The kernels of weights that are stored narrow, and widened to float32 in registers.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// A panel of encoded weights, as wide as one of float32.
///
/// One of 16-bit floats is just its rows. One of integers is a series of blocks along the depth. A block has
/// a row of float32 scales, perhaps one of zeros, and rows of 32-bit words, each with the next unsigned codes
/// of its column from the lowest bit.
struct EncodedPanel {
  static constexpr std::int64_t kDeepestBlock = 128;

  const std::byte* data;
  std::int64_t block = 0;  ///< A power of two, and at least 8.
  bool has_zeros = false;
  float zero = 0;  ///< Of all blocks, if they have none of their own.
};

/// One row of the table of encodings.
struct DecodeKernels {
  /// Writes `count` rows from `first` as a panel of float32. `first` is a multiple of 8, and the rows are
  /// written up to the next.
  void (*decode)(const EncodedPanel& panel, std::int64_t first, std::int64_t count, float* into);
  /// y = x times the panel, for its whole width. Any zeros must be whole numbers.
  void (*multiply_row)(const EncodedPanel& panel, const float* x, std::int64_t depth, float* y);

  /// For 16-bit floats: narrows `count` numbers, a multiple of the panel's width. Returns whether all are
  /// exact.
  bool (*encode)(const float* from, std::int64_t count, std::byte* into) = nullptr;

  // The same with each block of x rounded to bytes, in `rounded_bytes`. They are null if that would gain
  // nothing.
  void (*round_row)(const float* x, std::int64_t depth, std::int64_t block, std::byte* into) = nullptr;
  void (*multiply_rounded_row)(const EncodedPanel& panel, const std::byte* x, std::int64_t depth,
                               float* y) = nullptr;
  static std::size_t rounded_bytes(std::int64_t depth) {
    return 2 * (depth + 2 * EncodedPanel::kDeepestBlock);
  }
};

enum class Format : std::uint8_t { float16, bfloat16, nibbles, bytes };

DecodeKernels decode_kernels(Format format);

}  // namespace plait::cpu
