#pragma once

#include <cmath>
#include <limits>

#include "ops/reference.hpp"

namespace plait::sparse {

constexpr double epsilon_of(DType dtype) {
  return dtype == DType::float32 ? std::numeric_limits<float>::epsilon()
                                 : std::numeric_limits<double>::epsilon();
}

/// Assembly in another order leaves mirrored entries a few roundings apart.
constexpr double symmetry_tolerance(DType dtype) { return 64 * epsilon_of(dtype); }

/// A sum of float64 squares that is larger than this has lost nothing to underflow.
inline constexpr double kLeastSafeSquares = 1e-280;

/// The 2-norm of float32 or float64 elements, in a type with the range to square them.
long double norm_of(const Array& array);

}  // namespace plait::sparse
