#pragma once

#include "sparse/algebra.hpp"
#include "sparse/multigrid/modes.hpp"

namespace plait::sparse {

/// A singular matrix's null space, which is projected out of right-hand sides and solutions. All calls are
/// collective.
class NullSpace {
 public:
  NullSpace(const Array& vectors, const Matrix& matrix);

  /// The same for new values. Both refuse vectors that the matrix does not annihilate.
  NullSpace updated(const Matrix& matrix) const;
  /// For solves with the transpose, which is not conjugated.
  NullSpace transposed() const;

  // These take vectors of the real equivalent.
  Array project_right_hand_side(const Array& b) const { return is_left_ ? project(b) : b; }
  Array project_solution(const Array& x) const { return is_right_ ? project(x) : x; }
  Value project_right_hand_side(const Value& b) const { return is_left_ ? project(b) : b; }
  Value project_solution(const Value& x) const { return is_right_ ? project(x) : x; }

 private:
  void check_against(const Matrix& matrix);
  /// Takes the first `count` vectors of the basis out of `vector`.
  void remove(std::span<double> vector, std::int64_t count) const;
  Array project(const Array& vector) const;
  Value project(const Value& vector) const;

  VectorRows rows_;
  Array basis_;  // orthonormal, with a row for each vector
  // Whether the matrix annihilates them from the right, and from the left. A right-hand side has a solution
  // if it is orthogonal to the left null space, which for a matrix that is not symmetric may be another.
  bool is_right_ = true;
  bool is_left_ = true;
};

}  // namespace plait::sparse
