#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace poputil {

/// Spreads the elements over the first tiles, in order, in whole vectors and with at least 128 bytes to a
/// tile.
PLAIT_API void mapTensorLinearly(poplar::Graph& graph, const poplar::Tensor& tensor);
PLAIT_API void mapTensorLinearly(poplar::Graph& graph, const poplar::Tensor& tensor,
                                 unsigned minElementsPerTile, unsigned grainSize);

/// The mapping that `mapTensorLinearly` would set.
PLAIT_API poplar::Graph::TileToTensorMapping calcLinearTileMapping(const poplar::Graph& graph,
                                                                   const poplar::Tensor& tensor);

}  // namespace poputil
