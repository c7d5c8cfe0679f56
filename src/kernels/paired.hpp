// The kernels of a matrix product by Winograd's inner-product identity:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row and to a column alone, so each pair of products costs two additions and
// one multiply-add. Where a processor's adders are apart from its multipliers, pairing the first two of every
// four products keeps both busy, and takes three quarters of the time.
//
// The sums need operands of like size, so each row and column is first scaled by a power of two.
#pragma once

#include <optional>

#include "kernels/gemm.hpp"

namespace plait::cpu {

/// The depth of a paired product is a multiple of this.
inline constexpr std::int64_t kPairedStep = 4;

// The *scales* of a slab of a panel: rows as wide as the panel, at these places.
/// They undo the scaling.
inline constexpr std::int64_t kColumnFactors = 0;
/// Minus the sum of b0 b1.
inline constexpr std::int64_t kColumnTerms = 1;
/// The first element is 1 if the slab may be paired. If it is 0, nothing was scaled.
inline constexpr std::int64_t kIsDense = 2;
inline constexpr std::int64_t kPanelScales = 3;

/// A row of the left-hand side, as it was copied.
struct ScaledRow {
  std::int32_t place;  ///< In the result.
  float factor;        ///< It undoes the scaling.
  float term;          ///< The sum of a0 a1.
};

/// Where the sums of some rows and one panel go.
struct ScaledResult {
  std::span<const ScaledRow> rows;
  std::int64_t columns;
  const float* scales;
  Finish<float> finish;
  Rows<float> c;
};

struct PairedKernels {
  /// Whether pairing saves time on this processor, for a right-hand side of this size.
  bool (*pays)(std::int64_t columns, std::int64_t depth);
  /// Fills in the `scales` of a slab of a panel, and scales its weights if they are dense.
  void (*balance)(float* panel, std::int64_t depth, float* scales);
  /// Copies the even rows to the top of `into`, scaled, and the rest to its bottom. Returns how many are
  /// even, which none is unless the product `pairs`.
  std::int64_t (*scale_rows)(Rows<const float> a, std::int64_t depth, bool pairs, Rows<float> into,
                             std::span<ScaledRow> rows);
  /// The product of even rows and a dense panel. It fetches the `next` panel meanwhile.
  void (*multiply)(Rows<const float> a, const float* panel, std::int64_t depth, const ScaledResult& result,
                   const float* next);
  /// Undoes the scaling of classical sums, and stores them.
  void (*finish)(Rows<const float> sums, const ScaledResult& result);
};
/// They exist for AVX-512 alone.
std::optional<PairedKernels> paired_kernels();

}  // namespace plait::cpu
