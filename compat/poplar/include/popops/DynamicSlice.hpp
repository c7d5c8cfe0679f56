// Slices at offsets that are known only at run time. An offset that is out of range reads zeros and writes
// nothing. With the option `remapOutOfBoundIndices` it counts as 0, and with `validateIndices` it is an
// error; but with `paddingIndexUsed`, the offset just past the end is exempt from both.
#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

/// Plait needs no plan, so this holds nothing.
class SlicePlan {};

namespace embedding {
inline SlicePlan plan(const poplar::Graph& /*graph*/, const poplar::Type& /*type*/,
                      std::size_t /*numEntries*/, std::size_t /*outputSize*/,
                      const std::vector<std::size_t>& /*numLookups*/,
                      const poplar::OptionFlags& /*options*/) {
  return {};
}
}  // namespace embedding

// New variables, already mapped to tiles.

PLAIT_API poplar::Tensor createSliceableTensor(poplar::Graph& graph, const poplar::Type& type,
                                               const std::vector<std::size_t>& shape,
                                               const std::vector<std::size_t>& dims,
                                               const std::vector<std::size_t>& sizes,
                                               std::size_t minGrainSize = 0,
                                               const poplar::DebugContext& debugContext = {});
PLAIT_API poplar::Tensor createSliceableTensor(poplar::Graph& graph, const poplar::Type& type,
                                               const std::vector<std::size_t>& shape,
                                               const std::vector<std::size_t>& dims,
                                               const std::vector<std::size_t>& sizes, const SlicePlan& plan,
                                               const poplar::OptionFlags& options,
                                               const poplar::DebugContext& debugContext = {});
/// For `numIndices` slices of `tensor`, along a new first dimension.
PLAIT_API poplar::Tensor createSliceTensor(poplar::Graph& graph, const poplar::Tensor& tensor,
                                           const std::vector<std::size_t>& dims,
                                           const std::vector<std::size_t>& sizes, std::size_t numIndices,
                                           const poplar::DebugContext& debugContext = {});
PLAIT_API poplar::Tensor createSliceTensor(poplar::Graph& graph, const poplar::Type& type,
                                           const std::vector<std::size_t>& shape,
                                           const std::vector<std::size_t>& dims,
                                           const std::vector<std::size_t>& sizes, std::size_t numIndices,
                                           const SlicePlan& plan, const poplar::OptionFlags& options,
                                           const poplar::DebugContext& debugContext = {});
PLAIT_API poplar::Tensor createIndicesTensor(poplar::Graph& graph, const std::vector<std::size_t>& dims,
                                             std::size_t numIndices, const SlicePlan& plan,
                                             const poplar::OptionFlags& options,
                                             const poplar::DebugContext& debugContext = {});

// One slice. Along `dims[i]` it begins at `offset[i]` and has `sizes[i]` positions, which wrap round at the
// end.

PLAIT_API poplar::Tensor dynamicSlice(poplar::Graph& graph, const poplar::Tensor& tensor,
                                      const poplar::Tensor& offset, const std::vector<std::size_t>& dims,
                                      const std::vector<std::size_t>& sizes, poplar::program::Sequence& prog,
                                      const poplar::DebugContext& debugContext = {},
                                      const poplar::OptionFlags& options = {});
PLAIT_API void dynamicSliceWithOutput(poplar::Graph& graph, const poplar::Tensor& output,
                                      const poplar::Tensor& tensor, const poplar::Tensor& offset,
                                      const std::vector<std::size_t>& dims,
                                      const std::vector<std::size_t>& sizes, poplar::program::Sequence& prog,
                                      const poplar::DebugContext& debugContext = {},
                                      const poplar::OptionFlags& options = {});
PLAIT_API void dynamicUpdate(poplar::Graph& graph, const poplar::Tensor& tensor, const poplar::Tensor& slice,
                             const poplar::Tensor& offset, const std::vector<std::size_t>& dims,
                             const std::vector<std::size_t>& sizes, poplar::program::Sequence& prog,
                             const poplar::DebugContext& debugContext = {},
                             const poplar::OptionFlags& options = {});

// Many slices of one position along one dimension. `offsets` has the shape [n, 1], and the slices lie along a
// new first dimension of n.

PLAIT_API poplar::Tensor multiSlice(poplar::Graph& graph, const poplar::Tensor& tensor,
                                    const poplar::Tensor& offsets, const std::vector<std::size_t>& dims,
                                    const std::vector<std::size_t>& sizes, poplar::program::Sequence& prog,
                                    const SlicePlan& plan, const poplar::OptionFlags& options,
                                    const poplar::DebugContext& debugContext = {});
/// Where an offset repeats, the last slice wins.
PLAIT_API void multiUpdate(poplar::Graph& graph, const poplar::Tensor& tensor, const poplar::Tensor& slices,
                           const poplar::Tensor& offsets, const std::vector<std::size_t>& dims,
                           const std::vector<std::size_t>& sizes, poplar::program::Sequence& prog,
                           const SlicePlan& plan, const poplar::OptionFlags& options,
                           const poplar::DebugContext& debugContext = {});
/// Adds `scale` times each slice.
PLAIT_API void multiUpdateAdd(poplar::Graph& graph, const poplar::Tensor& tensor,
                              const poplar::Tensor& slices, const poplar::Tensor& offsets,
                              const poplar::Tensor& scale, const std::vector<std::size_t>& dims,
                              const std::vector<std::size_t>& sizes, poplar::program::Sequence& prog,
                              const SlicePlan& plan, const poplar::OptionFlags& options,
                              const poplar::DebugContext& debugContext = {});
PLAIT_API void multiUpdateMax(poplar::Graph& graph, const poplar::Tensor& tensor,
                              const poplar::Tensor& slices, const poplar::Tensor& offsets,
                              const std::vector<std::size_t>& dims, const std::vector<std::size_t>& sizes,
                              poplar::program::Sequence& prog, const SlicePlan& plan,
                              const poplar::OptionFlags& options,
                              const poplar::DebugContext& debugContext = {});

}  // namespace popops
