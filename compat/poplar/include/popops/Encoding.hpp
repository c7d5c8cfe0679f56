#pragma once

#include "poplar/Graph.hpp"
#include "popops/EncodingConstants.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

/// Row i of `encoded` becomes 1 at `indices[i]` and 0 elsewhere, or `on` and `off`.
PLAIT_API void encodeOneHot(poplar::Graph& graph, const poplar::Tensor& indices,
                            const poplar::Tensor& encoded, poplar::program::Sequence& prog,
                            const poplar::DebugContext& debugContext = {});
PLAIT_API void encodeOneHot(poplar::Graph& graph, const poplar::Tensor& indices,
                            const poplar::Tensor& encoded, poplar::program::Sequence& prog,
                            const poplar::Tensor& on, const poplar::Tensor& off,
                            const poplar::DebugContext& debugContext = {});

/// Fills `tensor` with `start`, `start + 1` and so on.
PLAIT_API void iota(poplar::Graph& graph, const poplar::Tensor& tensor, std::int64_t start,
                    poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {});

}  // namespace popops
