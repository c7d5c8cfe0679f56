#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

/// A new tensor, even if the type is the same.
PLAIT_API poplar::Tensor cast(poplar::Graph& graph, const poplar::Tensor& from, const poplar::Type& type,
                              poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {});
PLAIT_API poplar::program::Program cast(poplar::Graph& graph, const poplar::Tensor& from,
                                        const poplar::Tensor& into,
                                        const poplar::DebugContext& debugContext = {});
PLAIT_API void castWithOutput(poplar::Graph& graph, const poplar::Tensor& from, const poplar::Tensor& into,
                              poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {});

// These add the work to a compute set.

PLAIT_API poplar::Tensor cast(poplar::Graph& graph, const poplar::Tensor& from, const poplar::Type& type,
                              const poplar::ComputeSet& set, const poplar::DebugContext& debugContext = {});
PLAIT_API void cast(poplar::Graph& graph, const poplar::Tensor& from, const poplar::Tensor& into,
                    const poplar::ComputeSet& set);

}  // namespace popops
