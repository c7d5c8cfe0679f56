// The set-up of smoothed-aggregation multigrid (Vaněk, Mandel and Brezina).
#pragma once

#include <optional>
#include <vector>

#include "sparse/crew.hpp"
#include "sparse/host_matrix.hpp"

namespace plait::sparse {

/// What damped Jacobi needs to know of a matrix.
struct Relaxation {
  std::vector<double> inverse_diagonal;
  /// An estimate from above of the spectral radius of the matrix with its rows so scaled.
  double radius;
};

Relaxation relaxation_of(const HostMatrix& a, bool is_symmetric, const Crew& crew);

/// The next level, and the maps from and to it.
struct Coarsening {
  HostMatrix prolongation;
  HostMatrix restriction;
  HostMatrix matrix;
};

/// Empty if no two unknowns are coupled.
std::optional<Coarsening> coarsen(const HostMatrix& a, const Relaxation& relaxation, const Crew& crew);

}  // namespace plait::sparse
