#pragma once

#include "poplar/Graph.hpp"
#include "popnn/NonLinearityDef.hpp"
#include "poputil/exceptions.hpp"

namespace popnn {

PLAIT_API poplar::Tensor nonLinearity(poplar::Graph& graph, NonLinearityType type,
                                      const poplar::Tensor& tensor, poplar::program::Sequence& prog,
                                      const poplar::DebugContext& debugContext = {});
PLAIT_API void nonLinearityInPlace(poplar::Graph& graph, NonLinearityType type, const poplar::Tensor& tensor,
                                   poplar::program::Sequence& prog,
                                   const poplar::DebugContext& debugContext = {});
PLAIT_API void nonLinearityInPlace(poplar::Graph& graph, NonLinearityType type, const poplar::Tensor& tensor,
                                   const poplar::ComputeSet& set,
                                   const poplar::DebugContext& debugContext = {});

// These also set `scaling` to the factor in the result: 62000 for SOFTMAX_SCALED, and otherwise 1.

PLAIT_API poplar::Tensor nonLinearity(poplar::Graph& graph, NonLinearityType type,
                                      const poplar::Tensor& tensor, float& scaling,
                                      poplar::program::Sequence& prog,
                                      const poplar::DebugContext& debugContext = {});
PLAIT_API void nonLinearityInPlace(poplar::Graph& graph, NonLinearityType type, const poplar::Tensor& tensor,
                                   float& scaling, poplar::program::Sequence& prog,
                                   const poplar::DebugContext& debugContext = {});

/// `activations` is the function's output; but for HARD_SIGMOID, GELU, GELU_ERF and SWISH, its input. A
/// softmax has its gradient in `calcLoss`, and none here.
PLAIT_API poplar::Tensor nonLinearityInputGradient(poplar::Graph& graph, NonLinearityType type,
                                                   const poplar::Tensor& activations,
                                                   const poplar::Tensor& outGradient,
                                                   poplar::program::Sequence& prog,
                                                   const poplar::DebugContext& debugContext = {});

#define POPNN_NON_LINEARITY(name, type)                                                          \
  inline poplar::Tensor name(poplar::Graph& graph, const poplar::Tensor& tensor,                 \
                             poplar::program::Sequence& prog,                                    \
                             const poplar::DebugContext& debugContext = {}) {                    \
    return nonLinearity(graph, NonLinearityType::type, tensor, prog, debugContext);              \
  }                                                                                              \
  inline poplar::Tensor name(poplar::Graph& graph, const poplar::Tensor& tensor, float& scaling, \
                             poplar::program::Sequence& prog,                                    \
                             const poplar::DebugContext& debugContext = {}) {                    \
    return nonLinearity(graph, NonLinearityType::type, tensor, scaling, prog, debugContext);     \
  }                                                                                              \
  inline void name##InPlace(poplar::Graph& graph, const poplar::Tensor& tensor,                  \
                            poplar::program::Sequence& prog,                                     \
                            const poplar::DebugContext& debugContext = {}) {                     \
    nonLinearityInPlace(graph, NonLinearityType::type, tensor, prog, debugContext);              \
  }                                                                                              \
  inline void name##InPlace(poplar::Graph& graph, const poplar::Tensor& tensor, float& scaling,  \
                            poplar::program::Sequence& prog,                                     \
                            const poplar::DebugContext& debugContext = {}) {                     \
    nonLinearityInPlace(graph, NonLinearityType::type, tensor, scaling, prog, debugContext);     \
  }

POPNN_NON_LINEARITY(gelu, GELU)
POPNN_NON_LINEARITY(geluErf, GELU_ERF)
POPNN_NON_LINEARITY(relu, RELU)
POPNN_NON_LINEARITY(scaledSoftmaxStable, SOFTMAX_SCALED)
POPNN_NON_LINEARITY(sigmoid, SIGMOID)
POPNN_NON_LINEARITY(softmax, SOFTMAX)
POPNN_NON_LINEARITY(softmaxStable, SOFTMAX_STABLE)
POPNN_NON_LINEARITY(swish, SWISH)
POPNN_NON_LINEARITY(tanh, TANH)

#undef POPNN_NON_LINEARITY

}  // namespace popnn
