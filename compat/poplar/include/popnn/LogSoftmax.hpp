#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popnn {

/// Along the last dimension.
PLAIT_API poplar::Tensor logSoftmax(poplar::Graph& graph, const poplar::Tensor& tensor,
                                    poplar::program::Sequence& prog,
                                    const poplar::DebugContext& debugContext = {});
PLAIT_API void logSoftmaxInPlace(poplar::Graph& graph, const poplar::Tensor& tensor,
                                 poplar::program::Sequence& prog,
                                 const poplar::DebugContext& debugContext = {});

}  // namespace popnn
