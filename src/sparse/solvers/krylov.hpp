// The iterative methods. Each is one *round* of a solve: from zero, on a right-hand side whose norm is 1.
#pragma once

#include "sparse/field.hpp"

namespace plait::sparse {

struct System {
  Map matrix;
  Map transposed;  ///< For LSQR.
  /// For LSQR it must be symmetric, and scales the unknowns.
  Map preconditioner;
  bool is_rectangular = false;
  int restart = 0;
  /// On all ranks, if there are several.
  std::optional<std::int64_t> unknowns{};
  /// For BiCGSTAB and GMRES. If it is complex, the matrix and the preconditioner must commute with i.
  Field field{};
  /// For CG and MINRES: those of the norm in which b is 1, and in which they measure the residual.
  std::optional<Value> weights{};
  /// Takes a null space out of the first guess and of each correction.
  Map projection{};
};

/// How an iteration has left things.
struct Outlook {
  Value estimate;   ///< Of the residual's norm, which began at 1.
  Value can_go_on;  ///< False after a breakdown.
};

/// What a method is told by the solve that it is part of.
class Round {
 public:
  virtual ~Round() = default;

  /// Appends a loop of `iteration`, until its estimate is good enough or the iterations have run out.
  virtual void iterate(const std::function<Outlook()>& iteration) = 0;
  /// Notes that the matrix is singular if `condition` holds.
  virtual void suspect_singular(const Value& condition) = 0;
  /// Notes how near a least-squares problem is to solved, by estimates of |r| and of |A'r| / (|A| |r|).
  virtual void note_fit(const Value& residual, const Value& backward_error) = 0;
};

Value cg(const System& system, const Value& b, Round& round);
Value minres(const System& system, const Value& b, Round& round);
Value bicgstab(const System& system, const Value& b, Round& round);
/// One cycle, up to the restart.
Value gmres(const System& system, const Value& b, Round& round);
/// For the direct method, whose factors are the preconditioner. The rounds are then iterative refinement.
Value apply_inverse(const System& system, const Value& b, Round& round);
Value lsqr(const System& system, const Value& b, Round& round);

}  // namespace plait::sparse
