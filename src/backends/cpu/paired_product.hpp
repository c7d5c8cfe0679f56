// A block of a product by Winograd's inner-product identity, which kernels/paired.hpp describes. Each row and
// each panel is judged by itself, so the bits do not depend on how the product is cut into tasks.
#pragma once

#include "base/memory.hpp"
#include "kernels/paired.hpp"

namespace plait::cpu {

inline constexpr std::int64_t kLineFloats = kAlignment / sizeof(float);

/// A product with fewer rows only waits for its weights, and pairs none.
inline constexpr std::int64_t kLeastPairedRows = 18;

bool is_worth_pairing(std::int64_t columns, std::int64_t depth);

struct PairedBlock {
  /// Its panels have been balanced.
  GemmBlock<float> block;
  /// The first panel's. Those of the others follow at the panels' pitch.
  const float* scales;
  /// Whether the whole product has too few rows to pair.
  bool is_short;
  /// Room for `paired_bytes`.
  std::byte* scratch;
};

std::size_t paired_bytes(std::int64_t rows, std::int64_t depth);

void multiply_paired(const GemmKernels<float>& classical, const PairedKernels& kernels,
                     const PairedBlock& paired);

}  // namespace plait::cpu
