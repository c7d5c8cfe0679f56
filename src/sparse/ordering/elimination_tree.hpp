#pragma once

#include <span>
#include <vector>

#include "sparse/ordering/adjacency.hpp"

namespace plait::sparse {

/// The shape of Cholesky's factor for an order of elimination. All that a vertex is coupled to in the factor
/// are its ancestors, and are coupled to its parent too.
struct Elimination {
  std::vector<int> order;
  // These two are by position in `order`.
  std::vector<int> parents{};  ///< -1 at a root.
  std::vector<int> counts{};   ///< The unknowns of later vertices that a vertex is coupled to in the factor.
};

/// It takes time in proportion to the graph, however large the factor.
Elimination eliminate_in_order(const Adjacency& graph, std::vector<int> order);

/// Adds the vertices that were left out, last. Each takes time in proportion to its entries in the factor.
void eliminate_last(Elimination& others, const Adjacency& graph, std::span<const int> vertices);

/// An elimination in postorder, which has the same fill.
struct EliminationTree : Elimination {
  EliminationTree() = default;
  EliminationTree(const Adjacency& graph, const Elimination& given);

  double entries = 0;  ///< In one triangle, with the diagonal.
  double flops = 0;
};

/// The nodes of a forest, each after its descendants. Parents have higher numbers than their children, and
/// siblings stay in order.
std::vector<int> postorder_of(std::span<const int> parents);

/// The flops of Cholesky's method for some pivots that are all coupled to each other and to a border.
inline double flops_of(double pivots, double border) {
  return pivots * (border * (border + pivots) + pivots * pivots / 3);
}

}  // namespace plait::sparse
