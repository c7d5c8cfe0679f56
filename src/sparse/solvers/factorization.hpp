// Eigen's sparse factorisations. They compile slowly, so no other file includes them.
#pragma once

#include <functional>
#include <vector>

#include "sparse/matrix/host_matrix.hpp"

namespace plait::sparse {

/// An order of elimination for a square matrix, and what Cholesky's method would cost in it.
struct Ordering {
  std::vector<int> positions;  ///< Of each unknown.
  /// Otherwise the order is only that of the columns, and allows for pivots from any row.
  bool keeps_diagonal = true;
  double entries = 0;
  double flops = 0;
  /// By position: the elimination tree, with -1 at a root, and the entries below the factor's diagonal.
  std::vector<int> parents{};
  std::vector<int> counts{};
};

/// Whether the diagonal can supply nearly all the pivots, which brings far less fill.
bool has_strong_diagonal(const HostMatrix& a);

/// Counting stops once the flops pass `most_flops`.
Ordering order_unknowns(const HostMatrix& a, bool keeps_diagonal, double most_flops);

/// Replaces a right-hand side by the solution. Any number of threads may call it at once.
using Inverse = std::function<void(std::vector<double>& vector)>;

/// Reads one triangle. Empty unless each pivot keeps the sign of its diagonal entry.
Inverse cholesky(const HostMatrix& a, const Ordering& ordering);

/// With partial pivoting. Empty if a pivot is zero.
Inverse lu(const HostMatrix& a, const Ordering& ordering);

}  // namespace plait::sparse
