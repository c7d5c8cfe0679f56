#pragma once

#include "plait/graph.hpp"

namespace plait::graph {

/// A variable of a library's own. The `model` device needs tiles for it, which the library's user cannot
/// give.
inline Tensor placed_variable(Graph& graph, DType dtype, const Shape& shape, const std::string& name = {}) {
  constexpr std::int64_t kLeastPerTile = 32;
  Tensor variable = graph.variable(dtype, shape, name);
  graph.map_linearly(variable, kLeastPerTile);
  return variable;
}

}  // namespace plait::graph
