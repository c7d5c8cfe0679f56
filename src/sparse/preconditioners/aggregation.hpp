// The set-up of smoothed-aggregation multigrid (Vaněk, Mandel and Brezina).
#pragma once

#include <optional>
#include <vector>

#include "sparse/matrix/host_matrix.hpp"
#include "sparse/matrix/workers.hpp"

namespace plait::sparse {

/// What damped Jacobi needs to know of a matrix.
struct Relaxation {
  std::vector<double> inverse_diagonal;
  /// An estimate from above of the spectral radius of the matrix with its rows so scaled.
  double radius;
};

Relaxation relaxation_of(const HostMatrix& a, bool is_symmetric, const Workers& workers);

struct Aggregates {
  /// Each unknown's; -1 if it has no strong coupling, and relaxation solves for it.
  std::vector<std::int32_t> of;
  std::int32_t count = 0;
};

Aggregates aggregates_of(const HostMatrix& a, const Workers& workers);

/// The next level, and the maps from and to it.
struct Coarsening {
  HostMatrix prolongation;
  HostMatrix restriction;
  HostMatrix matrix;
};

/// Empty if no two unknowns are coupled.
std::optional<Coarsening> coarsen(const HostMatrix& a, const Relaxation& relaxation, const Workers& workers);

}  // namespace plait::sparse
