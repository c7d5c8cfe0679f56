// Activations are [batch, channels, field...], with up to three dimensions in the field. Weights are
// [groups, output channels in a group, input channels in a group, kernel...]. HALF is summed in FLOAT.
#pragma once

#include "poplin/ConvParams.hpp"
#include "poplin/MatMul.hpp"

namespace poplin {

// New variables, already mapped to tiles.

PLAIT_API poplar::Tensor createInput(poplar::Graph& graph, const ConvParams& params,
                                     const poplar::DebugContext& debugContext = {},
                                     const poplar::OptionFlags& options = {}, PlanningCache* cache = nullptr);
PLAIT_API poplar::Tensor createWeights(poplar::Graph& graph, const ConvParams& params,
                                       const poplar::DebugContext& debugContext = {},
                                       const poplar::OptionFlags& options = {},
                                       PlanningCache* cache = nullptr);
PLAIT_API poplar::Tensor createConvOutput(poplar::Graph& graph, const ConvParams& params,
                                          const poplar::DebugContext& debugContext = {},
                                          const poplar::OptionFlags& options = {},
                                          PlanningCache* cache = nullptr);
/// One for each channel of `activations`.
PLAIT_API poplar::Tensor createBiases(poplar::Graph& graph, const poplar::Tensor& activations,
                                      const poplar::DebugContext& debugContext = "biases");

/// With `transposeAndFlipWeights`, the weights are those of the forward pass, whose gradient this is.
PLAIT_API poplar::Tensor convolution(poplar::Graph& graph, const poplar::Tensor& in,
                                     const poplar::Tensor& weights, const ConvParams& params,
                                     bool transposeAndFlipWeights, poplar::program::Sequence& prog,
                                     const poplar::DebugContext& debugContext = {},
                                     const poplar::OptionFlags& options = {}, PlanningCache* cache = nullptr);
PLAIT_API void convolutionWithOutput(poplar::Graph& graph, const poplar::Tensor& in,
                                     const poplar::Tensor& weights, const poplar::Tensor& out,
                                     const ConvParams& params, bool transposeAndFlipWeights,
                                     poplar::program::Sequence& prog,
                                     const poplar::DebugContext& debugContext = {},
                                     const poplar::OptionFlags& options = {}, PlanningCache* cache = nullptr);
/// Adds a bias to each channel, in place.
PLAIT_API void addBias(poplar::Graph& graph, const poplar::Tensor& activations, const poplar::Tensor& biases,
                       poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {});

// Training. `zDeltas` is the gradient of the output, and `params` are those of the forward pass.

PLAIT_API void weightsTransposeChansFlipXY(poplar::Graph& graph, const poplar::Tensor& weightsIn,
                                           const poplar::Tensor& weightsOut, poplar::program::Sequence& prog,
                                           const poplar::DebugContext& debugContext = {},
                                           const poplar::OptionFlags& options = {});
/// The gradient of the weights.
PLAIT_API poplar::Tensor calculateWeightDeltas(poplar::Graph& graph, const poplar::Tensor& zDeltas,
                                               const poplar::Tensor& activations, const ConvParams& params,
                                               poplar::program::Sequence& prog,
                                               const poplar::DebugContext& debugContext = {},
                                               const poplar::OptionFlags& options = {},
                                               PlanningCache* cache = nullptr);
/// These add `scale` times the gradient.
PLAIT_API void convolutionWeightUpdate(poplar::Graph& graph, const poplar::Tensor& zDeltas,
                                       const poplar::Tensor& weights, const poplar::Tensor& activations,
                                       const ConvParams& params, const poplar::detail::TensorOrNumber& scale,
                                       poplar::program::Sequence& prog,
                                       const poplar::DebugContext& debugContext = {},
                                       const poplar::OptionFlags& options = {},
                                       PlanningCache* cache = nullptr);
PLAIT_API void convolutionBiasUpdate(poplar::Graph& graph, const poplar::Tensor& zDeltas,
                                     const poplar::Tensor& biases,
                                     const poplar::detail::TensorOrNumber& scale,
                                     const poplar::OptionFlags& options, poplar::program::Sequence& prog,
                                     const poplar::DebugContext& debugContext = {});

}  // namespace poplin
