#include "backends/gpu/lowering/inference.hpp"

namespace plait::gpu {

void add_inference(const ops::FactorMarginals& op, Rows& rows, Lowering& gpu) {
  const ops::MessageGraph& graph = *op.graph();
  std::vector<std::int64_t> copies;
  op.for_each_ungrouped([&](std::int64_t entry, std::int64_t state) {
    copies.push_back(entry);
    copies.push_back(state);
  });
  const std::int64_t copy_count = std::ssize(copies) / 2;
  Kernel kernel = MessageTables::kernel("factor_marginals.cl", "factor_marginals", rows.dtype());
  MessageTables(op, gpu).pass_factors(kernel);
  kernel.define("SUMS", 1)
      .pass("marginals", rows.read(0))
      .pass("messages", rows.read(1))
      .pass("beliefs", rows.read(2))
      .pass("active", rows.read(3))
      .pass("joints", rows.write(0))
      .pass("copies", gpu.table(copies))
      .pass("copy_count", copy_count)
      .pass("padded_factors", std::ssize(graph.values))
      .pass("group_count", std::ssize(graph.groups))
      .pass("cases", rows.cases())
      .pass("state_count", graph.factors->state_count())
      .pass("message_size", graph.message_size)
      .pass("belief_size", graph.belief_size)
      .pass("entry_count", std::ssize(graph.factors->values()));
  gpu.add(op.name(), kernel.launch_over(rows.cases() * (std::ssize(graph.values) + copy_count)));
}

}  // namespace plait::gpu
