#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace poputil {

/// A new variable, into which `prog` copies `tensor`.
inline poplar::Tensor duplicate(poplar::Graph& graph, const poplar::Tensor& tensor,
                                poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {}) {
  poplar::Tensor copy = graph.clone(tensor, debugContext);
  prog.add(poplar::program::Copy(tensor, copy));
  return copy;
}

}  // namespace poputil
