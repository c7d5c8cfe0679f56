// The last word on a solution, from the host, in wider arithmetic than any device's.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/solvers/residuals.hpp"

namespace plait::sparse {

/// Solves for a residual, well enough to reduce the error by `reduction`. Returns the correction, having
/// added to the attempt's iterations.
using Corrector = std::function<std::vector<double>(std::vector<double> residual, double reduction)>;

/// Corrects x until it meets `rtol`, or stops gaining, or has had `most_iterations`. Sets the attempt's
/// status and residual, and the last entry of its history.
void refine(const ScaledMatrix& a, const Array& b, const Array& x, double rtol, std::int64_t most_iterations,
            const Corrector& correct, Attempt& attempt);

/// Replaces a right-hand side by the solution.
using Inverse = std::function<void(std::vector<double>& vector)>;

/// Refines by a direct method's `inverse`, which is empty if the matrix proved singular.
void refine_by(const Inverse& inverse, const ScaledMatrix& a, const Array& b, const Array& x, double rtol,
               std::int64_t most_iterations, const Solver::Progress& progress, Attempt& attempt);

/// The most that `refine` would hold against the tolerance for a direct method, from one of
/// `quick_residuals`. NaN if that cannot tell.
double error_bound(const ScaledMatrix& a, const Residual& quick, DType dtype);

/// Whether rounding explains why `method` broke down at this residual, so that no other could do much better.
bool is_rounding_error(const ScaledMatrix& a, Method method, const Residual& residual, double rtol);

/// An upper bound on the 2-norm of the matrix of magnitudes, for bounding rounding errors.
long double magnitude_of(const Packed& a, const Share* share);

}  // namespace plait::sparse
