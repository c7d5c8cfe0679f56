#pragma once

#include "poplar/Graph.hpp"
#include "popnn/PoolingDef.hpp"
#include "poputil/exceptions.hpp"

namespace popnn {
namespace pooling {

struct PLAIT_API PoolParams {
  PoolParams(PoolingType type, std::vector<std::size_t> field, std::vector<std::size_t> kernel,
             std::vector<unsigned> step, std::vector<int> lower, std::vector<int> upper, std::size_t channels,
             std::size_t batch, const poplar::Type& elementType)
      : poolingType(type),
        inputFieldShape(std::move(field)),
        kernelShape(std::move(kernel)),
        stride(std::move(step)),
        inputTruncationOrPaddingLower(std::move(lower)),
        inputTruncationOrPaddingUpper(std::move(upper)),
        numChannels(channels),
        batchSize(batch),
        dType(elementType) {}

  std::size_t getNumFieldDims() const { return inputFieldShape.size(); }
  std::vector<std::size_t> getOutputFieldShape() const;

  PoolingType poolingType;
  std::vector<std::size_t> inputFieldShape;
  std::vector<std::size_t> kernelShape;
  std::vector<unsigned> stride;
  /// A negative number truncates. Padding takes no part in a maximum or an average.
  std::vector<int> inputTruncationOrPaddingLower;
  std::vector<int> inputTruncationOrPaddingUpper;
  std::size_t numChannels;
  std::size_t batchSize;
  poplar::Type dType;
};

/// `in` is [batch, channels, field...].
PLAIT_API poplar::Tensor pool(poplar::Graph& graph, const PoolParams& params, const poplar::Tensor& in,
                              poplar::program::Sequence& prog, const poplar::DebugContext& debugContext = {},
                              const poplar::OptionFlags& options = {});

/// A maximum's gradient goes to every element that equals it: whole, or with `useScaledGradient` in equal
/// shares.
PLAIT_API poplar::Tensor poolInputGradient(poplar::Graph& graph, const PoolParams& params,
                                           const poplar::Tensor& in, const poplar::Tensor& pooled,
                                           const poplar::Tensor& pooledGradient, bool useScaledGradient,
                                           poplar::program::Sequence& prog,
                                           const poplar::DebugContext& debugContext = {},
                                           const poplar::OptionFlags& options = {});

}  // namespace pooling
}  // namespace popnn
