// Orders of elimination that keep the fill low. Each lists the vertices, from the first to be eliminated.
#pragma once

#include <cstdint>
#include <vector>

#include "sparse/matrix/workers.hpp"
#include "sparse/ordering/elimination_tree.hpp"

namespace plait::sparse {

/// Orders the first `interior` vertices. The others are a halo: they count in the degrees, but will be
/// eliminated later, and need list only their interior neighbours.
Elimination minimum_degree(const Adjacency& graph, int interior, const Workers& workers);

enum class Side : std::uint8_t { left, right, separator };

/// Splits a graph into two sides of like weights with no edge between them, and a light separator.
std::vector<Side> find_separator(const Adjacency& graph);

/// Orders each side of a separator ahead of it, recursively. Small parts are left to minimum degree.
std::vector<int> nested_dissection(const Adjacency& graph, const Workers& workers);

}  // namespace plait::sparse
