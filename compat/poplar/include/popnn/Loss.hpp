#pragma once

#include "poplar/Graph.hpp"
#include "popops/EncodingConstants.hpp"
#include "poputil/exceptions.hpp"

namespace popnn {

enum LossType { SUM_SQUARED_LOSS, CROSS_ENTROPY_LOSS };

// Each row of `outputs` has a label in `expected`, and gets a `loss`. `deltas` becomes the outputs less the
// one-hot labels. For cross entropy the outputs are probabilities times `outputScaling`, the deltas are
// multiplied by `deltasScale`, and a row whose label is MASKED_LABEL_CODE gives zeros.

PLAIT_API poplar::program::Program calcLoss(poplar::Graph& graph, const poplar::Tensor& outputs,
                                            const poplar::Tensor& expected, const poplar::Tensor& loss,
                                            const poplar::Tensor& deltas, LossType type,
                                            const poplar::DebugContext& debugContext = {});
PLAIT_API poplar::program::Program calcLoss(poplar::Graph& graph, const poplar::Tensor& outputs,
                                            const poplar::Tensor& expected, const poplar::Tensor& loss,
                                            const poplar::Tensor& deltas, const poplar::Tensor& deltasScale,
                                            const poplar::Tensor& outputScaling, LossType type,
                                            const poplar::DebugContext& debugContext = {});

/// Adds to `numCorrect` the number of rows whose largest output is at their label.
PLAIT_API poplar::program::Program calcAccuracy(poplar::Graph& graph, const poplar::Tensor& outputs,
                                                const poplar::Tensor& expected,
                                                const poplar::Tensor& numCorrect,
                                                const poplar::DebugContext& debugContext = {});

// These do both.

PLAIT_API poplar::program::Program calcLoss(poplar::Graph& graph, const poplar::Tensor& outputs,
                                            const poplar::Tensor& expected, const poplar::Tensor& loss,
                                            const poplar::Tensor& deltas, const poplar::Tensor& numCorrect,
                                            LossType type, const poplar::DebugContext& debugContext = {});
PLAIT_API poplar::program::Program calcLoss(poplar::Graph& graph, const poplar::Tensor& outputs,
                                            const poplar::Tensor& expected, const poplar::Tensor& loss,
                                            const poplar::Tensor& deltas, const poplar::Tensor& deltasScale,
                                            const poplar::Tensor& outputScaling,
                                            const poplar::Tensor& numCorrect, LossType type,
                                            const poplar::DebugContext& debugContext = {});

// For each row of a matrix. Positions are UNSIGNED_INT, and of equal elements the first counts.

PLAIT_API poplar::Tensor argMax(poplar::Graph& graph, const poplar::Tensor& input,
                                poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {});
PLAIT_API poplar::Tensor argMin(poplar::Graph& graph, const poplar::Tensor& input,
                                poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {});
/// The `k` largest, as [rows, 1, k]. They are always sorted, from the largest.
PLAIT_API poplar::Tensor topK(poplar::Graph& graph, const poplar::Tensor& input, poplar::Tensor& indices,
                              unsigned k, bool sort, poplar::program::Sequence& prog,
                              const poplar::DebugContext& debugContext = {});

}  // namespace popnn
