// Layered decoding of a parity-check code.
#pragma once

#include <cmath>
#include <memory>
#include <optional>

#include "ops/ldpc/ordered_statistics.hpp"
#include "ops/reference.hpp"

namespace plait::ops {

/// Takes LLRs [frames, bits], float32 or float64, and optionally syndromes [frames, checks], uint8 or bool.
///
/// An iteration visits each check in the graph's order. The check hears its bits' posteriors less what it
/// last told them, and adds its new messages at once. A frame ends after the first iteration that meets its
/// checks.
///
/// Min-sum works in 16 bits on the frames that `FixedPoint` holds well, and in float32 on the others. So a
/// frame's result depends on nothing but that frame.
class Decode final : public ir::Op {
 public:
  // The positions of the results.
  static constexpr std::size_t kBits = 0;        ///< uint8 [frames, bits]
  static constexpr std::size_t kSatisfied = 1;   ///< bool [frames]
  static constexpr std::size_t kIterations = 2;  ///< int64 [frames]
  static constexpr std::size_t kWorkspace = 3;   ///< Bytes for the reference loop, which may not allocate.
  static constexpr std::size_t kPosteriors = 4;  ///< float32 [frames, bits], if they are asked for.

  struct Settings {
    bool is_min_sum;
    /// Min-sum's messages are multiplied by this.
    float scale;
    std::int64_t max_iter;
    /// If set, ordered statistics of this order decode the frames that fail.
    std::optional<std::int64_t> osd_order;
    bool gives_posteriors;
  };

  /// How min-sum's numbers fit in int16. No sum can overflow, so nothing saturates, and a message that is
  /// taken back restores a posterior exactly.
  struct FixedPoint {
    std::int16_t most_message;
    /// What the largest LLR of a frame becomes. The others are rounded away from zero.
    std::int16_t most_llr;
    /// 1 - scale, in units of 2^-15.
    std::int16_t discount;
    /// A frame takes float32 if more of its LLRs than this are not zero, yet become `kCoarse` or less.
    std::int64_t most_coarse;

    static constexpr std::int16_t kCoarse = 4;
    /// So does a frame whose largest LLR is not in this range, as when a bit is known.
    static constexpr float kLeastPeak = 0x1p-60F;
    static constexpr float kMostPeak = 0x1p60F;
  };

  // In float32. Finite LLRs are clamped, so that no sum of messages overflows and none outweighs infinity.
  static constexpr float kMostLlr = 0x1p94F;
  static constexpr float kMostMessage = 0x1p96F;
  /// Min-sum works at any scale. So a frame with no magnitude within this factor of 1 is multiplied by the
  /// power of two that brings its nearest there.
  static constexpr float kOrdinary = 0x1p40F;
  template <class T>
  static constexpr int kMostExponent = std::numeric_limits<T>::max_exponent - 2;
  /// Sum-product takes the probability of an error to be at least exp(-kSure), and adds what is above that
  /// as min-sum would.
  static constexpr float kSure = 64;
  /// Min-sum overrates a message most where the two least magnitudes a and b are close. So it sends
  /// `a - kCloseness * max(0, 2a - b)` in place of a, which needs no unit, unlike an offset.
  static constexpr float kCloseness = 0.375F;
  /// A check of this many bits only passes on what it hears, so its messages are neither corrected nor
  /// scaled.
  static constexpr int kMostExactDegree = 2;

  Decode(std::shared_ptr<const TannerGraph> graph, const Settings& settings);

  const std::shared_ptr<const TannerGraph>& graph() const { return graph_; }
  const Settings& settings() const { return settings_; }
  /// Empty for sum-product, where a bit has too many checks, and for repetition codes.
  const std::optional<FixedPoint>& fixed_point() const { return fixed_point_; }

  /// Converts a frame to float32, and returns the factor by which it has multiplied it, or 0 if it has a NaN.
  template <class T>
  [[gnu::always_inline]] double to_floats(const T* llr, float* into) const;

  // These throw the InputError that names a bad element.
  [[noreturn]] static void refuse_llr(std::int64_t frame, std::int64_t bit);
  [[noreturn]] static void refuse_syndrome(std::int64_t frame, std::int64_t check);
  /// Refuses the first bad element of the operands, if there is one.
  static void check_values(Views operands);

  std::string name() const override { return "decode"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  std::shared_ptr<const TannerGraph> graph_;
  Settings settings_;
  std::optional<FixedPoint> fixed_point_;
};

template <class T>
inline double Decode::to_floats(const T* llr, float* into) const {
  const std::int32_t bits = graph_->bit_count();
  std::int32_t nans = 0;
  std::int32_t ordinary = 0;
  for (std::int32_t bit = 0; bit < bits; ++bit) {
    nans += std::isnan(llr[bit]) ? 1 : 0;
    ordinary += (std::abs(llr[bit]) > 1 / kOrdinary ? 1 : 0) & (std::abs(llr[bit]) < kOrdinary ? 1 : 0);
  }
  if (nans > 0) return 0;

  std::optional<int> exponent;
  for (std::int32_t bit = 0; settings_.is_min_sum && ordinary == 0 && bit < bits; ++bit) {
    if (llr[bit] == 0 || std::isinf(llr[bit])) continue;
    const int own = std::clamp(std::ilogb(llr[bit]), -kMostExponent<T>, kMostExponent<T>);
    if (!exponent || std::abs(own) < std::abs(*exponent) || own == std::abs(*exponent)) exponent = own;
  }
  const T factor = exponent ? std::ldexp(T{1}, -*exponent) : 1;
  for (std::int32_t bit = 0; bit < bits; ++bit) {
    const T limit = std::isinf(llr[bit]) ? std::abs(llr[bit]) : T{kMostLlr};
    const T size = std::abs(llr[bit]) * factor;
    // Adding zero turns -0 into 0, so that the sign bit alone tells a 1.
    into[bit] = static_cast<float>(std::copysign(size < limit ? size : limit, llr[bit])) + 0.0F;
  }
  return factor;
}

}  // namespace plait::ops
