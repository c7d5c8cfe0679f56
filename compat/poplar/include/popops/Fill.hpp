#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

template <class T, class = poplar::detail::IfNumber<T>>
void fill(poplar::Graph& graph, const poplar::Tensor& tensor, poplar::program::Sequence& prog, T value,
          const poplar::DebugContext& debugContext = {}) {
  const poplar::Tensor constant =
      graph.addConstant(tensor.elementType(), tensor.shape(), value, debugContext);
  graph.setTileMapping(constant, 0);
  prog.add(poplar::program::Copy(constant, tensor));
}

}  // namespace popops
