#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "ops/reference.hpp"

namespace plait::sparse {

constexpr double epsilon_of(DType dtype) {
  return dtype == DType::float32 ? std::numeric_limits<float>::epsilon()
                                 : std::numeric_limits<double>::epsilon();
}

constexpr double least_normal_of(DType dtype) {
  return dtype == DType::float32 ? std::numeric_limits<float>::min() : std::numeric_limits<double>::min();
}

/// An x that rounding errors can move by more than this share has not converged, whatever its residual. It is
/// 1e-4 in float64.
inline double most_uncertainty(DType dtype) { return std::pow(epsilon_of(dtype), 0.25); }

/// Assembly in another order leaves mirrored entries a few roundings apart.
constexpr double symmetry_tolerance(DType dtype) { return 64 * epsilon_of(dtype); }

/// A sum of float64 squares that is larger than this has lost nothing to underflow.
inline constexpr double kLeastSafeSquares = 1e-280;

/// The greatest power of two that a positive, normal number is no less than.
inline double power_of_two_below(double size) {
  constexpr std::uint64_t kExponent = std::uint64_t{0x7ff} << 52;
  return std::bit_cast<double>(std::bit_cast<std::uint64_t>(std::clamp(size, 0x1p-1000, 0x1p1000)) &
                               kExponent);
}

/// A factor that brings `size` between 1 and 2, and rounds nothing.
inline double inverse_power_of_two(double size) { return 1 / power_of_two_below(size); }

/// The value, or else zero, with no branch to mispredict.
inline double if_so(bool condition, double value) {
  return std::bit_cast<double>(std::bit_cast<std::int64_t>(value) & -static_cast<std::int64_t>(condition));
}

/// Random numbers, uniform from -1/2 to 1/2. They are the same in each call, so that results repeat.
std::vector<double> noise(std::int64_t length);

/// The 2-norm of float32 or float64 elements, in a type with the range to square them.
long double norm_of(const Array& array);

}  // namespace plait::sparse
