// Which methods to try, and in what order.
#pragma once

#include <optional>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/matrix/scaling.hpp"

namespace plait::sparse {

/// One attempt to make. Neither its method nor its preconditioner is `automatic`.
struct Recipe {
  Method method;
  Precond precond;
  std::int64_t max_iter;
  /// If this is set, `direct` is skipped when it would take more flops than this, or too much memory.
  std::optional<double> budget{};

  bool operator==(const Recipe&) const = default;
};

/// Whether `method` needs its preconditioner to be definite.
inline bool needs_definite(Method method) { return method == Method::cg || method == Method::minres; }

/// Refuses options that make no sense, whatever the matrix.
void check(const SolverOptions& how);
double rtol_of(const SolverOptions& how, DType dtype);
std::int64_t max_iter_of(const SolverOptions& how);

/// Lists the attempts to make, in order. It refuses options that do not suit the matrix.
std::vector<Recipe> recipes_for(const ScaledMatrix& a, const SolverOptions& how);

}  // namespace plait::sparse
