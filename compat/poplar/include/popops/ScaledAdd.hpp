#pragma once

#include "poplar/Graph.hpp"
#include "poplar/detail/operand.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

// A scale is a number or a tensor of one element. HALF and FLOAT may be mixed, and are computed in FLOAT.

/// a += scaleB * b
PLAIT_API void scaledAddTo(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,
                           const poplar::detail::TensorOrNumber& scaleB, poplar::program::Sequence& prog,
                           const poplar::DebugContext& debugContext = {},
                           const poplar::OptionFlags& options = {});
/// a = scaleA * a + scaleB * b
PLAIT_API void scaledAddTo(poplar::Graph& graph, const poplar::Tensor& a,
                           const poplar::detail::TensorOrNumber& scaleA, const poplar::Tensor& b,
                           const poplar::detail::TensorOrNumber& scaleB, poplar::program::Sequence& prog,
                           const poplar::DebugContext& debugContext = {},
                           const poplar::OptionFlags& options = {});
/// a -= scaleB * b
PLAIT_API void scaledSubtractFrom(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,
                                  const poplar::detail::TensorOrNumber& scaleB,
                                  poplar::program::Sequence& prog,
                                  const poplar::DebugContext& debugContext = {},
                                  const poplar::OptionFlags& options = {});

}  // namespace popops
