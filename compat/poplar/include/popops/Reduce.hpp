#pragma once

#include "poplar/Graph.hpp"
#include "popops/Operation.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

struct ReduceParams {
  ReduceParams() = default;
  ReduceParams(Operation operation, bool addToOutput = false, poplar::Tensor factor = {})
      : op(operation), update(addToOutput), scale(std::move(factor)) {}

  Operation op = Operation::ADD;
  /// Adds the result to what the output holds. For sums only.
  bool update = false;
  /// One element that multiplies the result, or no tensor. For sums only.
  poplar::Tensor scale;
};

/// The result lacks `dimensions`.
PLAIT_API poplar::Tensor reduce(poplar::Graph& graph, const poplar::Tensor& in,
                                const std::vector<std::size_t>& dimensions, const ReduceParams& params,
                                poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {});
PLAIT_API poplar::Tensor reduce(poplar::Graph& graph, const poplar::Tensor& in,
                                const poplar::Type& outputType, const std::vector<std::size_t>& dimensions,
                                const ReduceParams& params, poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {});
PLAIT_API void reduceWithOutput(poplar::Graph& graph, const poplar::Tensor& in, const poplar::Tensor& out,
                                const std::vector<std::size_t>& dimensions, const ReduceParams& params,
                                poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {});

// These add the work to the first of `sets`, and add a set if there is none. Execute them all, in order.

PLAIT_API poplar::Tensor reduce(poplar::Graph& graph, const poplar::Tensor& in,
                                const std::vector<std::size_t>& dimensions, const ReduceParams& params,
                                std::vector<poplar::ComputeSet>& sets,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {});
PLAIT_API poplar::Tensor reduce(poplar::Graph& graph, const poplar::Tensor& in,
                                const poplar::Type& outputType, const std::vector<std::size_t>& dimensions,
                                const ReduceParams& params, std::vector<poplar::ComputeSet>& sets,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {});
PLAIT_API void reduceWithOutput(poplar::Graph& graph, const poplar::Tensor& in, const poplar::Tensor& out,
                                const std::vector<std::size_t>& dimensions, const ReduceParams& params,
                                std::vector<poplar::ComputeSet>& sets,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {});

}  // namespace popops
