#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

/// A scalar that says whether every element of a BOOL tensor is true.
PLAIT_API poplar::Tensor allTrue(poplar::Graph& graph, const poplar::Tensor& in,
                                 poplar::program::Sequence& prog,
                                 const poplar::DebugContext& debugContext = {});

}  // namespace popops
