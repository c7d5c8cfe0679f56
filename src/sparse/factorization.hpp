// Eigen's sparse factorisations. They compile slowly, so no other file includes them.
#pragma once

#include <functional>
#include <vector>

#include "sparse/host_matrix.hpp"

namespace plait::sparse {

/// An order of elimination for a square pattern, and what Cholesky's method would cost in it.
struct Ordering {
  std::vector<int> positions;  ///< Of each unknown.
  double entries = 0;
  double flops = 0;
};

/// Counting stops once the flops pass `most_flops`.
Ordering order_unknowns(const HostMatrix& a, double most_flops);

/// Solves in place. Any number of threads may call it at once.
using Inverse = std::function<void(std::vector<double>& vector)>;

/// Empty unless the matrix, of which one triangle is read, turns out to be definite.
Inverse cholesky(const HostMatrix& a, const Ordering& ordering);

/// With partial pivoting. Empty if a pivot is zero.
Inverse lu(const HostMatrix& a, const Ordering& ordering);

}  // namespace plait::sparse
