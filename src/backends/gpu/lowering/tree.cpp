// The sweeps of a tree. The factors of one depth send at once, and then their variables add up.
#include <numeric>

#include "backends/gpu/lowering/inference.hpp"

namespace plait::gpu {
namespace {

/// Calls `visit(stage, slot, number)` with each Task of kernels/tree.cl, and its stage counted from the turn
/// at the roots: the stages on the way up are negative.
void for_each_tree_task(const ops::SweepTree& op,
                        const std::function<void(std::int32_t, std::int32_t, std::int32_t)>& visit) {
  constexpr std::int32_t kBlock = ops::MessageGraph::kBlock;
  const ops::MessageGraph& graph = *op.graph();
  // Both are indexed by where a variable's belief begins. A place is cleared once it has its tasks.
  std::vector<std::int32_t> depths(graph.belief_size);
  std::vector<std::int32_t> places(graph.belief_size);
  for (std::int32_t place = 0; place < std::ssize(graph.variables); ++place)
    places[graph.blocks[place / kBlock].beliefs + place % kBlock] = place;

  for (std::int64_t turn = op.turn_count() / 2; turn < op.turn_count(); ++turn) {
    const auto [parent, factor] = op.branch_at(turn);
    const auto belief_in = [&, at = factor](std::int32_t slot) {
      return graph.sources[graph.slots[slot].sources + at];
    };
    const std::int32_t depth = depths[belief_in(parent)];
    visit(-2 * depth - 2, parent, factor);
    if (const std::int32_t place = std::exchange(places[belief_in(parent)], -1); place >= 0) {
      visit(-2 * depth - 1, -1, place);
      if (depth > 0) visit(2 * depth - 1, -1, place);
    }
    const ops::MessageGraph::Group& group = graph.groups[graph.slots[parent].group];
    for (std::int32_t slot = group.first_slot; slot < group.first_slot + group.arity; ++slot) {
      if (slot == parent) continue;
      depths[belief_in(slot)] = depth + 1;
      visit(2 * depth, slot, factor);
    }
  }
}

std::int64_t upward_stages(const ops::SweepTree& op) {
  std::int32_t first = 0;
  for_each_tree_task(op, [&](std::int32_t stage, std::int32_t /*slot*/, std::int32_t /*number*/) {
    first = std::min(first, stage);
  });
  return -first;
}

}  // namespace

bool suits_device(const ops::SweepTree& op, std::int64_t cases, const Lowering& /*gpu*/) {
  return upward_stages(op) / 2 <= kMostDepthForEachCase * cases;
}

void add_inference(const ops::SweepTree& op, Rows& rows, Lowering& gpu) {
  const ops::MessageGraph& graph = *op.graph();
  const std::int64_t middle = upward_stages(op);
  std::vector<std::int64_t> widths(2 * middle);
  for_each_tree_task(op, [&](std::int32_t stage, std::int32_t /*slot*/, std::int32_t /*number*/) {
    ++widths[middle + stage];
  });
  std::vector<std::int64_t> starts(widths.size() + 1);
  std::partial_sum(widths.begin(), widths.end(), starts.begin() + 1);
  std::vector<std::array<std::int32_t, 2>> tasks(starts.back());
  std::vector<std::int64_t> next = starts;
  for_each_tree_task(op, [&](std::int32_t stage, std::int32_t slot, std::int32_t number) {
    tasks[next[middle + stage]++] = {slot, number};
  });

  const auto kernel = [&, messages = rows.write(0),
                       upward = rows.scratch(rows.dtype(), graph.message_size)](const char* name) {
    return MessageTables::kernel("tree.cl", name, rows.dtype())
        .define("RESIDENT_GROUPS", 2)
        .define("SUMS", op.semiring() == ops::Semiring::sum ? 1 : 0)
        .pass("messages", messages)
        .pass("upward", upward);
  };
  const std::int64_t count = rows.cases() * graph.message_size;
  gpu.add("clear messages", kernel("clear_messages").pass("count", count).launch_over(count), 0);

  const MessageTables tables(op, gpu);
  Kernel sweep = kernel("sweep_tree");
  tables.pass_factors(sweep);
  sweep.pass("unaries", rows.read(0))
      .pass("beliefs", rows.update(0, 1))
      .pass("blocks", tables.list("blocks", graph.blocks))
      .pass("edges", tables.list("edges", graph.edges))
      .pass("tasks", gpu.table(tasks))
      .pass("stage_starts", gpu.table(starts))
      .pass("first_downward", starts[middle])
      .pass("message_size", graph.message_size)
      .pass("belief_size", graph.belief_size);
  for (const auto [first, end, groups] : launches_of(widths)) {
    sweep.pass("first_stage", first).pass("end_stage", end).pass("parts", groups);
    gpu.add(op.name(), sweep.launch(rows.cases() * groups),
            static_cast<double>(starts[end] - starts[first]) / static_cast<double>(starts.back()));
  }
}

}  // namespace plait::gpu
