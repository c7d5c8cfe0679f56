// `half`, for codelets written for Poplar.
#pragma once

#include <limits>

#include "plait/vertex.hpp"

namespace poplar {
using plait::half;  // NOLINT(misc-unused-using-decls): for codelets
}
using plait::half;  // NOLINT(google-global-names-in-headers): it is a built-in type there

// NOLINTBEGIN(readability-identifier-naming): the standard's names
template <>
struct std::numeric_limits<half> : std::numeric_limits<float> {
  static constexpr int digits = 11;
  static constexpr int digits10 = 3;
  static constexpr int max_digits10 = 5;
  static constexpr int min_exponent = -13;
  static constexpr int min_exponent10 = -4;
  static constexpr int max_exponent = 16;
  static constexpr int max_exponent10 = 4;

  static constexpr half min() { return 0x1p-14F; }
  static constexpr half max() { return 65504.0F; }
  static constexpr half lowest() { return -65504.0F; }
  static constexpr half epsilon() { return 0x1p-10F; }
  static constexpr half round_error() { return 0.5F; }
  static constexpr half denorm_min() { return 0x1p-24F; }
  static constexpr half infinity() { return numeric_limits<float>::infinity(); }
  static constexpr half quiet_NaN() { return numeric_limits<float>::quiet_NaN(); }
  static constexpr half signaling_NaN() { return quiet_NaN(); }
};
// NOLINTEND(readability-identifier-naming)
