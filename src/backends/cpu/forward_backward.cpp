// Chains and forests of pairs. One thread takes each case.
#include "kernels/forward_backward.hpp"

#include "backends/cpu/inference.hpp"
#include "base/shape.hpp"

namespace plait::cpu {

void lower_forward_backward(const ir::Instr& instr, const ops::ForwardBackward& op, PlanBuilder& builder) {
  using Answer = ops::ForwardBackward::Answer;
  const ops::PairForest& forest = *op.forest();
  std::int64_t table_size = kTablePadding;
  for (const ops::PairForest::Run& run : forest.edges) {
    table_size = std::max(
        table_size, round_up(run.child_states, kTablePadding) * round_up(run.parent_states, kTablePadding));
  }
  const Cases<double> tables(builder, instr.operand(0));
  const Cases<double> unaries(builder, instr.operand(1));
  const Cases<double> totals(builder, instr.result(0));
  const Cases<double> rows(builder, instr.result(1));
  const Cases<double> marginals(builder, *instr.results().back());
  const Cases<std::int64_t> states(builder, *instr.results().back());
  // A plan outlives its instructions, so it keeps an op of its own.
  const auto work = [=, own = op, kernel = pair_forest_kernel(forest.pitch)](
                        const Frame& frame, std::int64_t index, std::int64_t /*part*/) {
    *totals.at(frame, index) =
        kernel({.op = &own,
                .tables = tables.at(frame, 0),
                .unaries = unaries.at(frame, index),
                .rows = rows.at(frame, index),
                .marginals = own.answer() == Answer::marginals ? marginals.at(frame, index) : nullptr,
                .assignment = own.answer() == Answer::assignment ? states.at(frame, index) : nullptr,
                .local = frame.local<double>(),
                .table_size = table_size});
  };
  constexpr double kCyclesPerVariable = 80;
  add_batch_step(builder, {.kernel = op.name(), .local_bytes = 2 * table_size * sizeof(double)},
                 instr.result(0).shape()[0], 1,
                 op.entries() / 4 + kCyclesPerVariable * static_cast<double>(forest.variable_count), work);
}

}  // namespace plait::cpu
