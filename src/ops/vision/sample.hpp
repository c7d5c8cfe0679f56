#pragma once

#include "ops/vision/resize.hpp"

namespace plait::ops {

/// Interpolates maps [batch, channels, spatial...] at points that are data. An operand [batch, points]
/// follows for each of the one to three spatial axes. The result is [batch, channels, points].
class Sample final : public ir::Op {
 public:
  /// What a tap beyond the map reads.
  enum class Outside : std::uint8_t { zeros, border, reflection };
  /// Coordinates count pixels, or run from -1 to 1 between the centres of the outer pixels or their edges.
  enum class Units : std::uint8_t { pixels, centres, edges };

  static constexpr int kMostTaps = 4 * 4 * 4;

  Sample(Interpolation interpolation, Outside outside, Units units)
      : interpolation_(interpolation), outside_(outside), units_(units) {}

  Outside outside() const { return outside_; }
  Units units() const { return units_; }
  /// The number of taps along each axis.
  int width() const { return 1 << static_cast<int>(interpolation_); }

  /// Lists the pixels that the point with `coordinates` reads, and returns how many. `maps` gives the
  /// offsets, and `kWidth` is `width()`.
  template <int kWidth, int kAxes, class T>
  int find_taps(const ir::Layout& maps, const T* coordinates, std::int64_t* offsets, T* weights) const {
    std::array<std::array<std::int64_t, kWidth>, kAxes> places;
    std::array<std::array<T, kWidth>, kAxes> shares;
#pragma GCC unroll 3
    for (int axis = 0; axis < kAxes; ++axis)
      along_axis<kWidth>(coordinates[axis], maps.shape[2 + axis], places[axis].data(), shares[axis].data());
    constexpr int kTaps = kWidth * (kAxes > 1 ? kWidth : 1) * (kAxes > 2 ? kWidth : 1);
    int count = 0;
#pragma GCC unroll 8
    for (int tap = 0; tap < kTaps; ++tap) {
      std::int64_t offset = 0;
      T weight = 1;
      bool is_inside = true;
#pragma GCC unroll 3
      for (int axis = 0, rest = tap; axis < kAxes; ++axis, rest /= kWidth) {
        offset += places[axis][rest % kWidth] * maps.strides[2 + axis];
        weight *= shares[axis][rest % kWidth];
        is_inside &= places[axis][rest % kWidth] >= 0;
      }
      offsets[count] = offset;
      weights[count] = weight;
      count += is_inside ? 1 : 0;
    }
    return count;
  }

  /// Calls `visitor.template operator()<kWidth, kAxes>()`.
  template <class Visitor>
  void visit_form(int axes, const Visitor& visitor) const {
    const auto with_width = [&]<int kWidth>() {
      if (axes == 1) return visitor.template operator()<kWidth, 1>();
      return axes == 2 ? visitor.template operator()<kWidth, 2>() : visitor.template operator()<kWidth, 3>();
    };
    if (width() == 1) return with_width.template operator()<1>();
    return width() == 2 ? with_width.template operator()<2>() : with_width.template operator()<4>();
  }

  std::string name() const override { return "sample"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  /// The pixel that a tap at the whole-numbered `position` reads, or -1 for a zero. NaN reads the first.
  std::int64_t pixel_beyond(double position, std::int64_t extent) const;

  template <int kWidth, class T>
  void along_axis(T coordinate, std::int64_t extent, std::int64_t* places, T* shares) const {
    if (units_ == Units::centres) coordinate = (coordinate + 1) * static_cast<T>(extent - 1) / 2;
    if (units_ == Units::edges) coordinate = ((coordinate + 1) * static_cast<T>(extent) - 1) / 2;
    constexpr int kBefore = kWidth == 4 ? 1 : 0;
    T low;
    if (coordinate >= kBefore && coordinate < static_cast<T>(extent - kWidth)) [[likely]] {
      auto whole = static_cast<std::int64_t>(coordinate);
      low = static_cast<T>(whole);
      if (kWidth == 1)
        whole += coordinate - low > T{0.5} || (coordinate - low == T{0.5} && whole % 2 == 1) ? 1 : 0;
      for (int tap = 0; tap < kWidth; ++tap) places[tap] = std::min(whole - kBefore + tap, extent - 1);
    } else {
      low = kWidth == 1 ? std::nearbyint(coordinate) : std::floor(coordinate);
      // A coordinate that is not finite has weights that are NaN, and they must not be left out.
      const bool spoils = kWidth > 1 && !std::isfinite(coordinate);
      for (int tap = 0; tap < kWidth; ++tap)
        places[tap] = spoils ? 0 : pixel_beyond(static_cast<double>(low) - kBefore + tap, extent);
    }
    const T fraction = coordinate - low;
    if constexpr (kWidth == 1) {
      shares[0] = 1;
    } else if constexpr (kWidth == 2) {
      shares[0] = 1 - fraction;
      shares[1] = fraction;
    } else {
      for (int tap = 0; tap < kWidth; ++tap) {
        const T distance = std::abs(static_cast<T>(tap - kBefore) - fraction);
        shares[tap] = std::isnan(distance) ? distance : cubic_weight<T>(distance, -0.75);
      }
    }
  }

  Interpolation interpolation_;
  Outside outside_;
  Units units_;
};

}  // namespace plait::ops
