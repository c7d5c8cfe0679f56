// The last word on a solution, from the host, in wider arithmetic than any device's.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/matrix/scaling.hpp"

namespace plait::sparse {

/// b - Ax, and its 2-norm in several senses. With no Scaling, all but `rounding` are the same.
struct Residual {
  std::vector<double> vector;
  double relative;  ///< |b - Ax| / |b|.
  double scaled;    ///< The same in the equilibrated system.
  /// `relative` and `scaled`, without the rows whose residuals are only the rounding errors of their terms.
  double relative_excess;
  double scaled_excess;
  double rounding;  ///< What rounding x to its type may add to `scaled`.
};

Residual residual_of(const ScaledMatrix& a, const Array& rhs, const Array& x);

/// Solves for a residual, well enough to reduce the error by `reduction`. Returns the correction, having
/// added to the attempt's iterations.
using Corrector = std::function<std::vector<double>(std::vector<double> residual, double reduction)>;

/// Corrects x until it meets `rtol`, or stops gaining, or has had `most_iterations`. Sets the attempt's
/// status and residual, and the last entry of its history.
void refine(const ScaledMatrix& a, const Array& b, const Array& x, double rtol, std::int64_t most_iterations,
            const Corrector& correct, Attempt& attempt);

/// Whether rounding explains why `method` broke down at this residual, so that no other could do much better.
bool is_rounding_error(const ScaledMatrix& a, Method method, const Residual& residual, double rtol);

/// An upper bound on the 2-norm of the matrix of magnitudes, for bounding rounding errors.
long double magnitude_of(const Packed& a, const Share* share);

}  // namespace plait::sparse
