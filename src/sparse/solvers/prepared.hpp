#pragma once

#include <memory>

#include "plait/sparse.hpp"
#include "sparse/solvers/strategy.hpp"

namespace plait::sparse {

class Factorization;

/// A Recipe whose set-up has been done for one matrix. Any number of threads may use it at once.
class Prepared {
 public:
  virtual ~Prepared() = default;

  /// The vectors are real, finite and of the matrix's type, and do not overlap. Only an iterative method
  /// takes any that are on a device.
  virtual Attempt solve(const Array& b, const Array& x0, const Array& x,
                        const Solver::Progress& progress) const = 0;

  /// The same for a matrix with other values. Null if nothing of this one would serve.
  virtual std::shared_ptr<const Prepared> updated(const ScaledMatrix& a, Solver::Refresh precond) const = 0;
};

std::shared_ptr<const Prepared> prepare_iterative(const ScaledMatrix& a, const Recipe& recipe,
                                                  const Settings& settings);

/// The direct method for a rectangular matrix. Null if the recipe's budget is too small.
std::shared_ptr<const Prepared> prepare_fit(const ScaledMatrix& a, const Recipe& recipe,
                                            const Settings& settings);

}  // namespace plait::sparse
