#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popnn {
namespace bn {

/// The mean, and 1 / sqrt(variance + eps), of each channel of [batch, channels, field...].
PLAIT_API std::pair<poplar::Tensor, poplar::Tensor> batchNormStatistics(
    poplar::Graph& graph, const poplar::Tensor& acts, float eps, poplar::program::Sequence& prog,
    bool unbiasedVarEstimate, bool stableAlgo = false, const poplar::Type& partialsType = poplar::FLOAT,
    const poplar::DebugContext& debugContext = {}, const poplar::OptionFlags& options = {});
/// (acts - mean) * invStdDev
PLAIT_API poplar::Tensor batchNormWhiten(poplar::Graph& graph, const poplar::Tensor& acts,
                                         const poplar::Tensor& mean, const poplar::Tensor& invStdDev,
                                         poplar::program::Sequence& prog,
                                         const poplar::DebugContext& debugContext = {},
                                         const poplar::OptionFlags& options = {});
/// The whitened activations times `gamma` plus `beta`, and the whitened activations.
PLAIT_API std::pair<poplar::Tensor, poplar::Tensor> batchNormalise(
    poplar::Graph& graph, const poplar::Tensor& acts, const poplar::Tensor& gamma, const poplar::Tensor& beta,
    const poplar::Tensor& mean, const poplar::Tensor& invStdDev, poplar::program::Sequence& prog,
    const poplar::DebugContext& debugContext = {}, const poplar::OptionFlags& options = {});
/// acts * multiplicand + addend
PLAIT_API poplar::Tensor batchNormalise(poplar::Graph& graph, const poplar::Tensor& acts,
                                        const poplar::Tensor& multiplicand, const poplar::Tensor& addend,
                                        poplar::program::Sequence& prog,
                                        const poplar::DebugContext& debugContext = {},
                                        const poplar::OptionFlags& options = {});

}  // namespace bn
}  // namespace popnn
