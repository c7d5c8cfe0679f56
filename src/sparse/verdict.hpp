// The last word on a solution, from the host, in wider arithmetic than any device's.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/share.hpp"

namespace plait::sparse {

/// Solves for a residual, well enough to reduce the error by `reduction`. Returns the correction, having
/// added to the attempt's iterations.
using Corrector = std::function<std::vector<double>(std::vector<double> residual, double reduction)>;

/// Corrects x until it meets `rtol`, or stops gaining, or has had `most_iterations`. Sets the attempt's
/// status and residual, and the last entry of its history.
void refine(const Packed& a, const Share* share, const Array& b, const Array& x, double rtol,
            std::int64_t most_iterations, const Corrector& correct, Attempt& attempt);

/// Whether rounding x to its type explains a residual this large, so that no method could do much better.
bool is_rounding_error(const Packed& a, const Share* share, const Array& b, const Array& x, double residual);

/// An upper bound on the 2-norm of the matrix of magnitudes, for bounding rounding errors.
long double magnitude_of(const Packed& a, const Share* share);

}  // namespace plait::sparse
