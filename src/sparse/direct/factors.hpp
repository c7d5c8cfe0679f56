#pragma once

#include <array>
#include <memory>
#include <vector>

#include "ops/triangular.hpp"
#include "sparse/direct/assembly_tree.hpp"
#include "sparse/direct/frontal_matrix.hpp"

namespace plait::sparse {

/// L D U for each stage of a scaled and permuted matrix. The rows of L and the columns of U are known by
/// their positions, and keep those whatever the pivots were.
template <class T>
struct Factors {
  /// Solves for the `width` columns of b, which are in rows as x is, and are complex if T is. The transpose
  /// is not conjugated.
  void solve(const double* b, double* x, std::int64_t width, bool is_transposed,
             const Workers& workers) const;

  /// A row of the inverse of D, for a column of U. Its own columns are rows of L.
  struct Pivot {
    InversePivot<T> inverse;
    int row;
  };

  std::shared_ptr<const AssemblyTree> tree;
  // By position.
  std::vector<double> row_scales;
  std::vector<double> column_scales;
  std::vector<Pivot> pivots;

  std::array<ops::TriangularPattern, 2> patterns;  ///< Of U, and of L' unless it has the same.
  std::vector<int> stage_ends;                     ///< Among the patterns' levels.
  Scratch<T> values;                               ///< Of both patterns.
  std::vector<T> couplings;                        ///< As in the tree.
};

}  // namespace plait::sparse
