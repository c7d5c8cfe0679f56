#pragma once

#include <memory>
#include <optional>

#include "plait/sparse.hpp"
#include "sparse/solvers/null_space.hpp"

namespace plait::sparse {

/// What the attempts of one Solver have in common.
struct Settings {
  /// Refuses options that make no sense, or do not suit the matrix. Collective.
  Settings(const Matrix& matrix, const SolverOptions& how, Options given);

  /// The same for new values, and for the transpose.
  Settings updated(const Matrix& matrix) const;
  Settings transposed() const;

  /// The share of a right-hand side that its residual must come under. Collective.
  double tolerance_for(const Array& b, const Share* share) const;

  double rtol;
  double atol;
  int restart;
  Options options;
  std::optional<Preconditioner> preconditioner;
  std::shared_ptr<const Modes> modes;
  /// Null unless the caller gave one.
  std::shared_ptr<const NullSpace> null_space;
};

}  // namespace plait::sparse
