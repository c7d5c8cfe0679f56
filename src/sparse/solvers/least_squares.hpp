// The direct method for a rectangular matrix of full rank.
#pragma once

#include <functional>

#include "sparse/matrix/packed.hpp"
#include "sparse/solvers/factorization.hpp"

namespace plait::sparse {

/// The tall one of A and A', with columns whose norms are near 1.
struct Tall {
  explicit Tall(const Packed& a);

  HostMatrix matrix;
  std::vector<double> scales;  ///< What each column was multiplied by.
  bool is_transposed;
};

/// By Cholesky's method on `normal`, the tall matrix's A'A. That squares the condition number, so the result
/// is empty unless the condition number is small.
Inverse by_normal_equations(const Tall& tall, const HostMatrix& normal, const Ordering& ordering);

/// Empty if the rank is not full, to working precision.
Inverse by_qr(const Tall& tall, const Ordering& ordering);

}  // namespace plait::sparse
