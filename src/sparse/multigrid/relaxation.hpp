#pragma once

#include <vector>

#include "sparse/matrix/distributed.hpp"

namespace plait::sparse {

/// What damped block Jacobi needs to know of a square matrix. Collective.
struct Relaxation {
  Relaxation(const Distributed& a, bool is_symmetric, const Workers& workers);

  /// Of the diagonal blocks. Its columns are the rank's own.
  HostMatrix inverse;
  // For each unknown: its diagonal entry, or a stand-in for a zero, and the sum of its row's magnitudes.
  std::vector<double> diagonal;
  std::vector<double> sums;
  /// An estimate from above of the spectral radius of `inverse` times the matrix.
  double radius = 1;
};

/// Estimates from within of the least and greatest eigenvalues of that product, for a definite matrix.
std::pair<double, double> extreme_eigenvalues(const Distributed& a, const Relaxation& relaxation, int steps,
                                              const Workers& workers);

}  // namespace plait::sparse
