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

/// The 2-norm of float32 or float64 elements, in a type with the range to square them.
inline long double norm_of(const Array& array) {
  return ops::visit_wide_float(array.dtype(), [&]<class T>() {
    long double squares = 0;
    for (std::int64_t i = 0; i < array.size(); ++i) {
      const long double element = load<T>(array.data(), i);
      squares += element * element;
    }
    return std::sqrt(squares);
  });
}

}  // namespace plait::sparse
