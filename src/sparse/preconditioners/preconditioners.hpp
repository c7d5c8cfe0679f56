// Makes each kind of preconditioner. Across ranks, all calls are collective.
#pragma once

#include "sparse/multigrid/multigrid.hpp"
#include "sparse/solvers/settings.hpp"
#include "sparse/solvers/strategy.hpp"

namespace plait::sparse {

/// If the matrix is badly scaled, even `none` makes up for that. Multigrid keeps the aggregates of `earlier`,
/// which is for other values on the same pattern.
ApproximateInverse make_preconditioner(const Recipe& recipe, const ScaledMatrix& a, const Settings& settings,
                                       const ApproximateInverse* earlier = nullptr);

/// The inverse itself, by the direct method's factors.
ApproximateInverse complete_factors(const ScaledMatrix& a, const Options& options);

/// IC(0) is made from the lower triangle, and is always definite.
ApproximateInverse incomplete_cholesky(const HostMatrix& a, DType dtype, int threads);
ApproximateInverse incomplete_lu(const HostMatrix& a, DType dtype, int threads);

/// For a saddle point. `rows` have global columns, and `options` are for multigrid on the first block.
ApproximateInverse block_preconditioner(HostMatrix rows, const Distribution& unknowns,
                                        MultigridOptions options, bool must_be_definite,
                                        const Workers& workers);

}  // namespace plait::sparse
