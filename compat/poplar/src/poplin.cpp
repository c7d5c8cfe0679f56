// Matrix products.
#include "ops.hpp"
#include "poplin/MatMul.hpp"
#include "popops/ScaledAdd.hpp"

namespace poplin {
namespace {

using poplar::DebugContext;
using poplar::Graph;
using poplar::OptionFlags;
using poplar::Tensor;
using poplar::Type;
using poplar::detail::fail;
using poplar::detail::view;
using poplar::program::Sequence;

/// Plait would broadcast operands that Poplar refuses.
Tensor multiply(Graph& graph, const Tensor& a, const Tensor& b, unsigned rank, Sequence& prog,
                const Type& type) {
  if (a.rank() != rank || b.rank() != rank || (rank == 3 && a.dim(0) != b.dim(0))) {
    fail<poputil::poplibs_error>("cannot multiply ", a.shapeToString(), " by ", b.shapeToString(), " as ",
                                 rank == 2 ? "matrices" : "equal groups of matrices");
  }
  return poplar::detail::append_ops(prog, [&](plait::Program& program) {
    const plait::Tensor left = poplar::detail::widen(program, view(a));
    const plait::Tensor product = plait::matmul(program, left, poplar::detail::widen(program, view(b)));
    return poplar::detail::mapped_result(graph, cast(program, product, poplar::detail::Access::dtype(type)),
                                         type);
  });
}

}  // namespace

Tensor matMul(Graph& graph, const Tensor& a, const Tensor& b, Sequence& prog, const DebugContext&,
              const OptionFlags&, PlanningCache*) {
  return multiply(graph, a, b, 2, prog, a.elementType());
}

Tensor matMul(Graph& graph, const Tensor& a, const Tensor& b, Sequence& prog, const Type& outputType,
              const DebugContext&, const OptionFlags&, PlanningCache*) {
  return multiply(graph, a, b, 2, prog, outputType);
}

Tensor matMulGrouped(Graph& graph, const Tensor& a, const Tensor& b, Sequence& prog, const Type& outputType,
                     const DebugContext&, const OptionFlags&, PlanningCache*) {
  return multiply(graph, a, b, 3, prog, outputType);
}

void matMulAcc(Graph& graph, const Tensor& c, const poplar::detail::TensorOrNumber& scale, const Tensor& a,
               const Tensor& b, Sequence& prog, const DebugContext&, const OptionFlags&, PlanningCache*) {
  const Type type = c.elementType().isFloatingPoint() ? poplar::FLOAT : c.elementType();
  popops::scaledAddTo(graph, c, multiply(graph, a, b, 2, prog, type), scale, prog);
}

Tensor createMatMulInputLHS(Graph& graph, const Type& type, const std::vector<std::size_t>& aShape,
                            const std::vector<std::size_t>& /*bShape*/, const DebugContext& debugContext,
                            const OptionFlags&, PlanningCache*) {
  return graph.addVariable(type, aShape, poplar::VariableMappingMethod::LINEAR, debugContext);
}

Tensor createMatMulInputRHS(Graph& graph, const Type& type, const std::vector<std::size_t>& /*aShape*/,
                            const std::vector<std::size_t>& bShape, const DebugContext& debugContext,
                            const OptionFlags&, PlanningCache*) {
  return graph.addVariable(type, bShape, poplar::VariableMappingMethod::LINEAR, debugContext);
}

}  // namespace poplin
