#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

/// A new variable with the shape and the tiles of the first of `inputs`.
inline poplar::Tensor createOutputForElementWiseOp(poplar::Graph& graph,
                                                   const std::vector<poplar::Tensor>& inputs,
                                                   const poplar::Type& outputType,
                                                   const poplar::DebugContext& debugContext = {}) {
  if (inputs.empty()) throw poputil::poplibs_error("createOutputForElementWiseOp needs at least one input");
  return graph.clone(outputType, inputs.front(), debugContext);
}

}  // namespace popops
