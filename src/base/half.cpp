#include "base/half.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace plait {
namespace {

constexpr unsigned kSign = 0x8000;
constexpr unsigned kInfinity = 0x7c00;
constexpr unsigned kQuietNan = 0x7e00;
constexpr int kFractionBits = 10;
constexpr int kMinExponent = -14;

unsigned encode_magnitude(double magnitude) {
  if (std::isnan(magnitude)) return kQuietNan;
  if (magnitude >= 65520) return kInfinity;  // half-way from the largest half to 2^16
  const int exponent = std::max(std::ilogb(std::max(magnitude, 0x1p-30)), kMinExponent);
  const auto significand =
      static_cast<unsigned>(std::nearbyint(std::ldexp(magnitude, kFractionBits - exponent)));
  // The significand's leading one, or a carry out of it, adds to the exponent field.
  return (static_cast<unsigned>(exponent - kMinExponent) << kFractionBits) + significand;
}

}  // namespace

Half::Half(double value)
    : bits_(static_cast<std::uint16_t>((std::signbit(value) ? kSign : 0) |
                                       encode_magnitude(std::abs(value)))) {}

Half::operator float() const {
  const unsigned magnitude = bits_ & ~kSign;
  constexpr int kShift = 23 - kFractionBits;
  float value = static_cast<float>(magnitude) * 0x1p-24F;  // right for denormals
  if (magnitude >= kInfinity) {
    value = std::bit_cast<float>(0x7f800000U | magnitude << kShift);
  } else if (magnitude >= 1U << kFractionBits) {
    value = std::bit_cast<float>((magnitude << kShift) + ((127U - 15U) << 23));
  }
  return (bits_ & kSign) != 0 ? -value : value;
}

}  // namespace plait
