#pragma once

#include "sparse/algebra.hpp"
#include "sparse/multigrid/modes.hpp"

namespace plait::sparse {

/// A singular matrix's null space, which is projected out of right-hand sides and solutions. All calls are
/// collective.
class NullSpace {
 public:
  /// Refuses vectors that the matrix does not annihilate well enough for a solve to reach `rtol`.
  NullSpace(const Array& vectors, const Matrix& matrix, double rtol);

  /// The same for new values, likewise.
  NullSpace updated(const Matrix& matrix) const;
  /// For solves with the transpose, which is not conjugated.
  NullSpace transposed() const;

  // These take `width` columns of the real equivalent, in either precision, and change them in place.
  void project_right_hand_sides(const Array& b, std::int64_t width) const { project(left_, b, width); }
  void project_solutions(const Array& x, std::int64_t width) const { project(right_, x, width); }

  Map right_hand_side_projection(Script& script) const { return projection(left_, script); }
  Map solution_projection(Script& script) const { return projection(right_, script); }

 private:
  void check_against(const Matrix& matrix);
  Basis conjugated(Basis basis) const;
  void project(const Basis& basis, const Array& block, std::int64_t width) const;
  static Map projection(const Basis& basis, Script& script);

  VectorRows rows_;
  double tolerance_;
  Basis right_;
  // A right-hand side has a solution if it is orthogonal to the left null space. That is empty here unless it
  // is the right one, or its conjugate.
  Basis left_;
};

}  // namespace plait::sparse
