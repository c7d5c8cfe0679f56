// Resampling the axes of a tensor at evenly spaced positions.
#pragma once

#include "ops/reference.hpp"

namespace plait::ops {

/// Keys' cubic convolution, with `slope` at distance 1.
template <class T>
T cubic_weight(T distance, T slope) {
  if (distance <= 1) return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
  return distance < 2 ? slope * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

enum class Interpolation : std::uint8_t { nearest, linear, cubic };
std::string_view to_string(Interpolation interpolation);

/// Resizes one or two axes. The nearest neighbour takes elements of 4 or 8 bytes, and the others wide floats.
class Resize final : public ir::Op {
 public:
  enum class Rounding : std::uint8_t { half_down, half_up, floor, ceil, up_if_shrinking };
  /// As ONNX defines them.
  enum class Coordinates : std::uint8_t {
    half_pixel,
    half_pixel_symmetric,
    pytorch_half_pixel,
    tf_half_pixel,
    align_corners,
    asymmetric,
    crop,
  };

  struct Method {
    Interpolation interpolation = Interpolation::nearest;
    Coordinates coordinates = Coordinates::asymmetric;
    Rounding rounding = Rounding::up_if_shrinking;
    double cubic_slope = -0.75;
    /// Widens the filter where an axis shrinks.
    bool antialias = false;
    /// Whether samples past an edge are left out. Otherwise they repeat the edge.
    bool exclude_outside = false;
  };

  /// A ratio of lengths stays a fraction, so that a position that is exactly a tie is computed as one.
  struct Scale {
    double numerator;
    double denominator = 1;
    /// A float only approximates its ratio, and dividing in float is what most often lands on the tie.
    bool is_float = false;

    double value() const { return numerator / denominator; }
    double undo(double x) const {
      return is_float ? static_cast<float>(x / numerator) : x * denominator / numerator;
    }
  };

  /// How one axis changes.
  struct Change {
    int axis;
    double from;
    double to;
    Scale scale;
    double crop_start = 0;
    double crop_end = 1;

    bool is_identity() const { return to == from && scale.value() == 1 && crop_start == 0 && crop_end == 1; }
    /// Where element `i` of the result lies in the operand.
    double position(Coordinates coordinates, double i) const;
  };

  /// The weights of an element's taps sum to 1.
  struct Tap {
    std::int64_t source;
    double weight;
  };

  Resize(const Method& method, std::vector<Change> changes) : method_(method), changes_(std::move(changes)) {}

  const std::vector<Change>& changes() const { return changes_; }
  bool interpolates() const { return method_.interpolation != Interpolation::nearest; }
  std::int64_t tap_count(const Change& change) const;
  /// Writes the `tap_count` taps of element `i`, in the order of their sources.
  void find_taps(const Change& change, std::int64_t i, Tap* taps) const;

  std::string name() const override { return "resize"; }
  Fields fields() const override;
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  bool can_fail() const override { return false; }
  void evaluate(Views operands, Views results) const override;

 private:
  double stretch(const Change& change) const;
  double radius(const Change& change) const;

  Method method_;
  std::vector<Change> changes_;
};

}  // namespace plait::ops
