#pragma once

#include "plait/sparse.hpp"
#include "sparse/direct/block_form.hpp"
#include "sparse/matrix/workers.hpp"
#include "sparse/ordering/elimination_tree.hpp"

namespace plait::sparse {

/// An order of elimination for a square matrix, and what its factors would cost.
struct Analysis {
  /// It keeps `given_pattern`, whose values it does not read.
  Analysis(Csr given_pattern, const Coefficients& values, Staging staging, const Workers& workers);

  ops::CsrPattern pattern() const {
    return {csr.cols, csr.row_starts.values<std::int64_t>(), csr.columns.values<std::int32_t>()};
  }
  /// The unknowns of each vertex in turn, given the vertices in order.
  std::vector<int> unknowns_of(std::span<const int> vertices) const;

  Csr csr;
  BlockForm form;
  Compressed compressed;
  EliminationTree tree;  ///< Of the compressed graph.

 private:
  EliminationTree tree_for(bool dissects, const Workers& workers) const;
  void put_weak_pivots_after_partners(std::vector<int>& order) const;
};

}  // namespace plait::sparse
