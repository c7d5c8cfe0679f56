#pragma once

#include "poplar/Graph.hpp"
#include "poplar/detail/operand.hpp"
#include "poputil/exceptions.hpp"

namespace poplin {

/// Plait plans a product too quickly to need a cache, so this holds nothing.
class PlanningCache {};

namespace matmul {
using poplin::PlanningCache;
}  // namespace matmul

/// The product of two matrices. HALF is summed in FLOAT.
PLAIT_API poplar::Tensor matMul(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,
                                poplar::program::Sequence& prog,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {}, PlanningCache* cache = nullptr);
PLAIT_API poplar::Tensor matMul(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,
                                poplar::program::Sequence& prog, const poplar::Type& outputType,
                                const poplar::DebugContext& debugContext = {},
                                const poplar::OptionFlags& options = {}, PlanningCache* cache = nullptr);
/// The product of each pair of matrices in two tensors of rank 3.
PLAIT_API poplar::Tensor matMulGrouped(poplar::Graph& graph, const poplar::Tensor& a, const poplar::Tensor& b,
                                       poplar::program::Sequence& prog, const poplar::Type& outputType,
                                       const poplar::DebugContext& debugContext = {},
                                       const poplar::OptionFlags& options = {},
                                       PlanningCache* cache = nullptr);
/// c += scale * a * b
PLAIT_API void matMulAcc(poplar::Graph& graph, const poplar::Tensor& c,
                         const poplar::detail::TensorOrNumber& scale, const poplar::Tensor& a,
                         const poplar::Tensor& b, poplar::program::Sequence& prog,
                         const poplar::DebugContext& debugContext = {},
                         const poplar::OptionFlags& options = {}, PlanningCache* cache = nullptr);

// New variables for the left and the right operand, already mapped to tiles.

PLAIT_API poplar::Tensor createMatMulInputLHS(poplar::Graph& graph, const poplar::Type& type,
                                              const std::vector<std::size_t>& aShape,
                                              const std::vector<std::size_t>& bShape,
                                              const poplar::DebugContext& debugContext = {},
                                              const poplar::OptionFlags& options = {},
                                              PlanningCache* cache = nullptr);
PLAIT_API poplar::Tensor createMatMulInputRHS(poplar::Graph& graph, const poplar::Type& type,
                                              const std::vector<std::size_t>& aShape,
                                              const std::vector<std::size_t>& bShape,
                                              const poplar::DebugContext& debugContext = {},
                                              const poplar::OptionFlags& options = {},
                                              PlanningCache* cache = nullptr);

}  // namespace poplin
