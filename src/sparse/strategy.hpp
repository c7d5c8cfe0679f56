// Which methods to try, and in what order.
#pragma once

#include <optional>
#include <vector>

#include "plait/sparse.hpp"
#include "sparse/packed.hpp"

namespace plait::sparse {

struct Share;

/// One thing to try, with nothing left open.
struct Recipe {
  Method method;
  Precond precond;
  std::int64_t max_iter;
  /// For `direct`: if set, it is passed over when it would take more flops, or too much memory.
  std::optional<double> budget{};

  bool operator==(const Recipe&) const = default;
};

/// Refuses options that make no sense, whatever the matrix.
void check(const SolverOptions& how);
double rtol_of(const SolverOptions& how, DType dtype);
std::int64_t max_iter_of(const SolverOptions& how);

/// Refuses options that do not suit the matrix.
std::vector<Recipe> recipes_for(const Packed& matrix, const SolverOptions& how, const Share* share = nullptr);

}  // namespace plait::sparse
