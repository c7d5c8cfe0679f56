// Matrix products.
#include "libraries.hpp"
#include "poplin/MatMul.hpp"
#include "popops/ScaledAdd.hpp"

namespace poplin {
namespace {

/// Plait would broadcast operands that Poplar refuses.
Tensor multiply(Graph& graph, const Tensor& a, const Tensor& b, unsigned rank, Sequence& prog,
                const Type& type) {
  if (a.rank() != rank || b.rank() != rank || (rank == 3 && a.dim(0) != b.dim(0))) {
    fail<poplibs_error>("cannot multiply ", a.shapeToString(), " by ", b.shapeToString(), " as ",
                        rank == 2 ? "matrices" : "equal groups of matrices");
  }
  const Tensor left = widen(prog, a);
  return result_as(graph, prog, op::matmul(prog, left, widen(prog, b)), type);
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

void matMulAcc(Graph& graph, const Tensor& c, const TensorOrNumber& scale, const Tensor& a, const Tensor& b,
               Sequence& prog, const DebugContext&, const OptionFlags&, PlanningCache*) {
  const Type type = c.elementType().isFloatingPoint() ? FLOAT : c.elementType();
  popops::scaledAddTo(graph, c, multiply(graph, a, b, 2, prog, type), scale, prog);
}

Tensor createMatMulInputLHS(Graph& graph, const Type& type, const std::vector<std::size_t>& aShape,
                            const std::vector<std::size_t>& /*bShape*/, const DebugContext& debugContext,
                            const OptionFlags&, PlanningCache*) {
  return new_mapped(graph, type, aShape, debugContext);
}

Tensor createMatMulInputRHS(Graph& graph, const Type& type, const std::vector<std::size_t>& /*aShape*/,
                            const std::vector<std::size_t>& bShape, const DebugContext& debugContext,
                            const OptionFlags&, PlanningCache*) {
  return new_mapped(graph, type, bShape, debugContext);
}

}  // namespace poplin
