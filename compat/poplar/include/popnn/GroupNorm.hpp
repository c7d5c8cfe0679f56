// As in <popnn/BatchNorm.hpp>, with batch * numGroups statistics. Channel c is in group c % numGroups, unless
// the option `groupNormStridedChannelGrouping` is "false", which groups adjacent channels.
#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popnn {
namespace gn {

PLAIT_API std::pair<poplar::Tensor, poplar::Tensor> groupNormStatistics(
    poplar::Graph& graph, const poplar::Tensor& acts, float eps, poplar::program::Sequence& prog,
    unsigned numGroups, bool unbiasedVarEstimate, bool stableAlgo = false,
    const poplar::Type& partialsType = poplar::FLOAT, const poplar::DebugContext& debugContext = {},
    const poplar::OptionFlags& options = {});
PLAIT_API poplar::Tensor groupNormWhiten(poplar::Graph& graph, const poplar::Tensor& acts,
                                         const poplar::Tensor& mean, const poplar::Tensor& invStdDev,
                                         poplar::program::Sequence& prog,
                                         const poplar::DebugContext& debugContext = {},
                                         const poplar::OptionFlags& options = {});
PLAIT_API std::pair<poplar::Tensor, poplar::Tensor> groupNormalise(
    poplar::Graph& graph, const poplar::Tensor& acts, const poplar::Tensor& gamma, const poplar::Tensor& beta,
    const poplar::Tensor& mean, const poplar::Tensor& invStdDev, poplar::program::Sequence& prog,
    const poplar::DebugContext& debugContext = {}, const poplar::OptionFlags& options = {});

}  // namespace gn
}  // namespace popnn
