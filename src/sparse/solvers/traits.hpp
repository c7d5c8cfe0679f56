#pragma once

#include "sparse/matrix/scaling.hpp"
#include "sparse/ordering/separator_guess.hpp"

namespace plait::sparse {

/// The properties of a square matrix that a few passes over its entries reveal. Collective.
struct Traits {
  explicit Traits(const ScaledMatrix& scaled);

  bool symmetric;
  bool maybe_definite;
  /// The diagonal dominates by so much that Jacobi needs only tens of iterations.
  bool well_conditioned;
  /// The other entries mostly have the diagonal's sign, and so Jacobi is likely to need no more.
  bool like_mass_matrix;
  /// It is nearly symmetric, and its rows nearly sum to zero or more, as smoothed aggregation assumes.
  bool like_laplacian;
  /// It may be definite, and has the blocks of several coupled unknowns at each node of a mesh.
  bool like_solid;
  /// Its diagonal has one sign, but for a minority of constraints, in which it is zero. If the matrix is
  /// symmetric, it may also have the other sign there.
  bool like_saddle_point;
  /// A guess at the condition number under Jacobi, from how well the rows' sums are held away from zero, as a
  /// short time step holds them. It is huge if they are not.
  double condition;
  /// A guess at how many unknowns cut the graph in two.
  SeparatorGuess separator{};
};

}  // namespace plait::sparse
