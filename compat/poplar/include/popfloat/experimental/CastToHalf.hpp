#pragma once

#include "poplar/Target.hpp"

namespace popfloat {
namespace experimental {

/// The bits of the nearest half. A number that is too large gives the largest half, or with `enNanoo` a NaN.
inline std::uint16_t singleToHalf(float value, bool enNanoo = false) {
  if (std::abs(value) >= 65520) value = enNanoo ? NAN : std::copysign(65504.0F, value);
  std::uint16_t bits = 0;
  poplar::copyFloatToDeviceHalf({}, &value, &bits, 1);
  return bits;
}

inline float halfToSingle(std::uint16_t bits) {
  float value = 0;
  poplar::copyDeviceHalfToFloat({}, &bits, &value, 1);
  return value;
}

}  // namespace experimental
}  // namespace popfloat
