// The graph of a symmetric pattern, which is all that the search for an order of elimination looks at.
#pragma once

#include <span>
#include <vector>

#include "sparse/matrix/workers.hpp"

namespace plait::sparse {

/// Each edge is listed from both ends, in any order. No vertex is its own neighbour.
struct Adjacency {
  std::vector<int> starts{0};
  std::vector<int> neighbours{};
  /// How many unknowns each vertex stands for.
  std::vector<int> weights{};

  int size() const { return static_cast<int>(weights.size()); }
  int edges() const { return starts.back(); }
  int degree(int vertex) const { return starts[vertex + 1] - starts[vertex]; }
  std::span<const int> of(int vertex) const {
    return {neighbours.data() + starts[vertex], neighbours.data() + starts[vertex + 1]};
  }

  /// Completes a vertex, whose neighbours have been pushed.
  void end_vertex(int weight) {
    starts.push_back(static_cast<int>(neighbours.size()));
    weights.push_back(weight);
  }
};

/// The graph on `vertices`. `renumbered` has the new number of each vertex, or -1 if it is left out.
Adjacency subgraph(const Adjacency& graph, std::span<const int> vertices, std::span<const int> renumbered);

/// A graph in which unknowns with the same neighbours, such as the components at a node, are one vertex. The
/// vertices are numbered breadth first, so that neighbours lie close in memory.
struct Compressed {
  Compressed(const Adjacency& unknowns, const Workers& workers);

  Adjacency graph;
  std::vector<int> vertex_of;  ///< For each unknown.
};

/// The vertices from `first` to `end`. Those from `first_free` to `end_free` have no neighbour in another
/// band.
struct Band {
  int first;
  int end;
  int first_free;
  int end_free;
};

/// Cuts a graph into bands in which most vertices are free, as in a mesh that is numbered breadth first.
/// Otherwise there is one band.
std::vector<Band> bands_of(const Adjacency& graph);

/// The position of each number in a permutation.
std::vector<int> inverse_of(std::span<const int> permutation);

}  // namespace plait::sparse
