// Chains and forests of pairs. A work-group takes each case.
#include "backends/gpu/lowering/inference.hpp"

namespace plait::gpu {

// kernels/forward_backward.cl reads these as they are.
static_assert(sizeof(ops::PairForest::Variables) == 8 && sizeof(ops::PairForest::Run) == 56);

bool suits_device(const ops::ForwardBackward& op, std::int64_t cases) {
  // Each edge waits for the last, at a barrier that takes as long as a hundred edges do on the host.
  constexpr std::int64_t kMostEdgesForEachCase = 1 << 15;
  return op.forest()->variable_count <= kMostEdgesForEachCase * cases;
}

void add_inference(const ops::ForwardBackward& op, Rows& rows, Lowering& gpu) {
  const ops::PairForest& forest = *op.forest();
  const auto runs = [&] {
    std::vector<ops::PairForest::Run> all = forest.priors;
    all.insert(all.end(), forest.edges.begin(), forest.edges.end());
    all.insert(all.end(), forest.roots.begin(), forest.roots.end());
    return all;
  };
  const std::int64_t first_root = std::ssize(forest.priors) + std::ssize(forest.edges);
  const Placed totals = rows.write(0);
  const Placed answer = op.answer() == ops::ForwardBackward::Answer::none ? totals : rows.write(2);
  constexpr int kWarp = 32;
  gpu.add(op.name(), Kernel("forward_backward.cl", "forward_backward")
                         .pass("tables", rows.read(0))
                         .pass("unaries", rows.read(1))
                         .pass("totals", totals)
                         .pass("rows", rows.write(1))
                         .pass("marginals", answer)
                         .pass("states", answer)
                         .pass("variables", gpu.table(op.forest(), "variables",
                                                      [&] { return std::span(forest.variables); }))
                         .pass("constants", gpu.table(forest.constants))
                         .pass("runs", gpu.table(op.forest(), "runs", runs))
                         .pass("variable_runs", std::ssize(forest.variables))
                         .pass("constant_count", std::ssize(forest.constants))
                         .pass("first_edge", std::ssize(forest.priors))
                         .pass("first_root", first_root)
                         .pass("run_count", first_root + std::ssize(forest.roots))
                         .pass("variable_count", forest.variable_count)
                         .pass("state_count", forest.state_count)
                         .pass("pitch", forest.pitch)
                         .pass("scratch_size", op.scratch_size())
                         .fix("answer", static_cast<std::int64_t>(op.answer()))
                         .launch(rows.cases(), forest.pitch <= kWarp ? kWarp : kGroupSize));
}

}  // namespace plait::gpu
