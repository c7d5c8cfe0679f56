// Each count is 64 bits, as two UNSIGNED_INT with the low half first. An IPUModel counts the cycles that it
// estimates. Any other device counts the time that passes, in ticks of `Target::getTileClockFrequency`.
#pragma once

#include "poplar/Graph.hpp"

namespace poplar {

/// Makes `prog` count the cycles of the steps that it has so far.
PLAIT_API Tensor cycleCount(Graph& graph, program::Sequence& prog, unsigned tile,
                            const DebugContext& debugContext = {});
inline Tensor cycleCount(Graph& graph, program::Sequence& prog, unsigned tile, SyncType /*syncType*/,
                         const DebugContext& debugContext = {}) {
  return cycleCount(graph, prog, tile, debugContext);
}

/// Adds a step that reads the cycles since the Engine was loaded.
PLAIT_API Tensor cycleStamp(Graph& graph, program::Sequence& prog, unsigned tile,
                            const DebugContext& debugContext = {});
inline Tensor cycleStamp(Graph& graph, program::Sequence& prog, unsigned tile, SyncType /*syncType*/,
                         const DebugContext& debugContext = {}) {
  return cycleStamp(graph, prog, tile, debugContext);
}
PLAIT_API std::vector<Tensor> cycleStamp(Graph& graph, program::Sequence& prog,
                                         const std::vector<unsigned>& tiles, SyncType syncType,
                                         const DebugContext& debugContext = {});

}  // namespace poplar
