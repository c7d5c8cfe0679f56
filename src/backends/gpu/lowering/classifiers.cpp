// Decision trees, and the probabilities of a support vector machine.
#include <array>

#include "backends/gpu/lowering/lowering.hpp"
#include "backends/gpu/lowering/matrices.hpp"
#include "ops/coupling.hpp"
#include "ops/forest.hpp"

namespace plait::gpu {
namespace {

void lower_forest(const ir::Instr& instr, const ops::ForestVotes& op, Lowering& gpu) {
  constexpr std::array<std::array<std::string_view, 2>, 3> kCombinations = {
      {{"0", "(a + b)"}, {"INF", "MINIMUM(a, b)"}, {"-INF", "MAXIMUM(a, b)"}}};
  const auto [identity, combine] = kCombinations.at(static_cast<std::size_t>(op.combine()));
  const ops::Forest& forest = *op.forest();
  const std::int64_t rows = instr.result().shape()[0];
  Kernel kernel("classifiers.cl", "forest");
  pass_matrices(kernel, "x", gpu.place(instr.operand(0)), 0);
  pass_matrices(kernel, "totals", gpu.place(instr.result()), 0);
  for (const auto& [name, table] : {std::pair("node_words", forest.nodes()), {"vote_words", forest.votes()}})
    kernel.pass(name, gpu.table(op.forest(), name, [bytes = table.values<std::uint8_t>()] { return bytes; }));
  kernel.type("T", forest.dtype()).define("IDENTITY", identity).define("COMBINE(a, b)", combine);
  kernel.pass("rows", rows).pass("targets", forest.targets()).pass("trees", forest.trees());
  gpu.add("forest", kernel.launch_over(rows));
}

void lower_coupling(const ir::Instr& instr, Lowering& gpu) {
  const Shape& shape = instr.operand(0).shape();
  Kernel kernel("classifiers.cl", "couple_pairs");
  pass_matrices(kernel, "q", gpu.place(instr.operand(0)), 1);
  pass_matrices(kernel, "p", gpu.place(*instr.results()[0]), 0);
  pass_matrices(kernel, "qp", gpu.place(*instr.results()[1]), 0);
  kernel.type("T", DType::float32).define("MOST_SWEEPS", ops::CouplePairs::kMostSweeps);
  kernel.pass_real("tolerance", ops::CouplePairs::kTolerance / static_cast<double>(shape[1]), DType::float32);
  gpu.add("couple pairs", kernel.pass("rows", shape[0]).pass("k", shape[1]).launch_over(shape[0]));
}

}  // namespace

bool lower_classifiers(const ir::Instr& instr, Lowering& gpu) {
  if (const auto* forest = ops::op_of<ops::ForestVotes>(instr)) {
    lower_forest(instr, *forest, gpu);
  } else if (ops::op_of<ops::CouplePairs>(instr) != nullptr) {
    lower_coupling(instr, gpu);
  } else {
    return false;
  }
  return true;
}

}  // namespace plait::gpu
