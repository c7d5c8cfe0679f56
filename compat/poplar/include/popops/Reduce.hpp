#pragma once

#include "poplar/Graph.hpp"
#include "poputil/exceptions.hpp"

namespace popops {

enum class Operation { ADD, MUL, MIN, MAX, LOGICAL_AND, LOGICAL_OR, SQUARE_ADD };

struct ReduceParams {
  ReduceParams(Operation operation, bool addToOutput = false, poplar::Tensor factor = {})
      : op(operation), update(addToOutput), scale(std::move(factor)) {}

  Operation op;
  /// Adds the result to what the output holds. For sums only.
  bool update;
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

}  // namespace popops
