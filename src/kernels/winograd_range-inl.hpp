// The check of a Winograd tile's range. The transforms mix all of a tile's pixels, so each output gets the
// rounding errors of the largest, even from outside its window. That is harmless only if they are alike.
//
// A pixel's magnitude is the largest of its channels, each multiplied by a gain that follows its weights, so
// that the units of a channel do not matter. Channels cannot be judged apart, since after a ReLU any one of
// them looks like a few outliers among zeros. But a channel that some feature ignores makes no pixel large
// for that feature. So a channel has its full gain in the tile's largest magnitude, and a *shared* gain,
// which follows the feature that reads it least, in showing that a pixel is near that.
#if defined(PLAIT_KERNELS_WINOGRAD_RANGE_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_WINOGRAD_RANGE_INL_HPP_
#undef PLAIT_KERNELS_WINOGRAD_RANGE_INL_HPP_
#else
#define PLAIT_KERNELS_WINOGRAD_RANGE_INL_HPP_
#endif

#include <algorithm>
#include <bit>
#include <cmath>

#include "kernels/simd-inl.hpp"
#include "kernels/window.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// The most that the magnitudes of a tile's pixels may differ. Trained ResNets reach about 16 on photographs.
inline constexpr float kMostPixelRatio = 32;

/// The most that the taps of a feature may differ, each taken at its largest channel. Trained ResNets
/// reach 25.
inline constexpr float kMostTapRatio = 128;

/// A channel's shared gain is its full one until its share in one feature is this many times that in another.
/// Trained ResNets reach about 70 in nine tenths of a layer's live channels.
inline constexpr float kMostShareRatio = 256;

/// Gains are so large that a magnitude overflows before the transforms, which multiply by up to 225, or their
/// products can.
inline constexpr float kLeastGain = 0x1p8F;
inline constexpr float kMostGain = 0x1p64F;

/// The bits of |x|, whose order as integers puts NaN above infinity.
HWY_INLINE Vec<std::uint32_t> magnitude_bits(Vec<float> x) {
  return hn::BitCast(Tag<std::uint32_t>(), hn::Abs(x));
}

/// For each lane, the largest magnitude in `count` vectors that are `stride` apart.
HWY_INLINE Vec<float> largest_of(const float* first, std::int64_t stride, std::int64_t count) {
  Vec<std::uint32_t> largest = splat(0U);
  for (std::int64_t i = 0; i < count; ++i)
    largest = hn::Max(largest, magnitude_bits(load(first + i * stride)));
  return hn::BitCast(Tag<float>(), largest);
}

inline void find_gains(Rows<const float> panel, std::int64_t taps, std::int64_t channels, float* gains,
                       float* negated_shared_gains) {
  const Tag<float> floats;
  fill_elements(kLeastGain, gains, channels);
  fill_elements(-kMostGain, negated_shared_gains, channels);
  bool is_finite = true;
  for (std::int64_t feature = 0; feature < panel.pitch; feature += kLanes<float>) {
    const Vec<float> largest = largest_of(panel.at(0, feature), panel.pitch, taps * channels);
    const auto is_live = hn::Gt(largest, splat(0.0F));
    is_finite = is_finite && hn::AllTrue(floats, hn::IsFinite(largest));
    for (std::int64_t channel = 0; channel < channels && is_finite; ++channel) {
      const Vec<float> filter = largest_of(panel.at(channel, feature), channels * panel.pitch, taps);
      const Vec<float> shares = hn::Div(filter, largest);
      const float most = hn::GetLane(hn::MaxOfLanes(floats, hn::IfThenElseZero(is_live, shares)));
      const float least = hn::GetLane(hn::MinOfLanes(floats, hn::IfThenElse(is_live, shares, splat(1.0F))));
      gains[channel] = std::max(gains[channel], kMostGain * most);
      negated_shared_gains[channel] =
          std::max(negated_shared_gains[channel], -kMostShareRatio * kMostGain * least);
    }
  }
  // With these gains no tile is even.
  if (!is_finite) fill_elements(INFINITY, gains, channels);
}

inline bool has_weak_taps(Rows<const float> panel, std::int64_t taps, std::int64_t channels) {
  for (std::int64_t feature = 0; feature < panel.pitch; feature += kLanes<float>) {
    Vec<float> least = splat(INFINITY);
    Vec<float> most = splat(0.0F);
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      const Vec<float> magnitude = largest_of(panel.at(tap * channels, feature), panel.pitch, channels);
      least = hn::Min(least, magnitude);
      most = hn::Max(most, magnitude);
    }
    if (!hn::AllFalse(Tag<float>(), hn::Gt(most, hn::Mul(least, splat(kMostTapRatio))))) return true;
  }
  return false;
}

/// Finds a tile's largest magnitude as the input transform loads it, and then compares each pixel with that.
class TileRange {
 public:
  TileRange(WeightRange weights, std::int64_t channels) : weights_(weights), channels_(channels) {}

  /// Takes in a vector of channels, from `first`, of each of `kCount` pixels.
  template <int kCount>
  HWY_INLINE void include(const Vec<float>* values, std::int64_t first) {
    Vec<std::uint32_t> largest = magnitude_bits(values[0]);
    PLAIT_UNROLL for (int i = 1; i < kCount; ++i) largest = hn::Max(largest, magnitude_bits(values[i]));
    const Vec<float> weighted = hn::Mul(hn::BitCast(Tag<float>(), largest), load(weights_.gains + first));
    largest_ = hn::Max(largest_, hn::BitCast(Tag<std::uint32_t>(), weighted));
  }

  /// Whether each pixel is near the largest, or else zero as padding is, and no window holds only zeros.
  template <int kSize>
  HWY_INLINE bool is_even(const float* const (&pixels)[kSize][kSize], const float* padding,
                          std::int64_t kernel, const OutputTile& outputs) const {
    const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(Tag<std::uint32_t>(), largest_)));
    if (!std::isfinite(largest)) return false;
    if (largest == 0) return true;

    // These sets have a bit for each pixel, by column.
    std::uint64_t nonzero = 0;
    for (int x = 0; x < kSize; ++x) {
      for (int y = 0; y < kSize; ++y) {
        if (pixels[x][y] == padding) continue;
        if (exceeds(pixels[x][y], weights_.shared_gains, largest / kMostPixelRatio)) {
          nonzero |= std::uint64_t{1} << (x * kSize + y);
        } else if (exceeds(pixels[x][y], weights_.gains, 0)) {
          return false;
        }
      }
    }
    // A zero under a strong tap would leave an output to the weak ones.
    if (weights_.has_weak_taps) return std::popcount(nonzero) == kSize * kSize;

    std::uint64_t nonzero_windows = 0;
    for (int x = 0; x < kernel; ++x) {
      for (int y = 0; y < kernel; ++y) nonzero_windows |= nonzero >> (x * kSize + y);
    }
    std::uint64_t windows = 0;
    for (int x = 0; x < outputs.columns; ++x)
      windows |= ((std::uint64_t{1} << outputs.rows) - 1) << x * kSize;
    return (windows & ~nonzero_windows) == 0;
  }

 private:
  /// The first vector of channels nearly always settles it.
  HWY_INLINE bool exceeds(const float* pixel, const float* gains, float bound) const {
    const auto any_exceeds = [&](std::int64_t first, Vec<float> values) PLAIT_INLINE {
      const Vec<float> weighted = hn::Mul(hn::Abs(values), load(gains + first));
      return !hn::AllFalse(Tag<float>(), hn::Gt(weighted, splat(bound)));
    };
    std::int64_t first = 0;
    for (; first + kLanes<float> <= channels_; first += kLanes<float>) {
      if (HWY_LIKELY(any_exceeds(first, load(pixel + first)))) return true;
    }
    return first < channels_ && any_exceeds(first, load_part(Tag<float>(), pixel + first, channels_ - first));
  }

  Vec<std::uint32_t> largest_ = splat(0U);
  WeightRange weights_;
  std::int64_t channels_;
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
