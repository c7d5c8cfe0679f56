#include "backends/gpu/lowering/inference.hpp"

#include <fmt/format.h>

#include <bit>

namespace plait::gpu {
namespace {

using ops::MessageGraph;

// kernels/message_graph.cl reads these as they are.
static_assert(MessageGraph::kBlock == 16 && sizeof(MessageGraph::VariableBlock) == 16 &&
              sizeof(MessageGraph::Slot) == 16 && sizeof(MessageGraph::Group) == 40);

template <class Op>
bool lower_inference_op(const ir::Instr& instr, Lowering& gpu) {
  const Op* op = ops::op_of<Op>(instr);
  if (op == nullptr) return false;
  if constexpr (std::is_same_v<Op, ops::BetheLogZ> || std::is_same_v<Op, ops::DecodeAssignment>) {
    if (op->graph()->first_foreign < op->graph()->message_size) return false;  // other ranks need the host
  }
  if constexpr (std::is_same_v<Op, ops::ForwardBackward> || std::is_same_v<Op, ops::SweepTree>) {
    if (!suits_device(*op, instr.result(0).shape()[0], gpu)) {
      gpu.fallback_reason = "too few cases for so long a chain";
      return false;
    }
  }
  Rows rows(instr, gpu);
  add_inference(*op, rows, gpu);
  rows.finish();
  return true;
}

template <class... Ops>
bool lower_inference_ops(const ir::Instr& instr, Lowering& gpu) {
  return (lower_inference_op<Ops>(instr, gpu) || ...);
}

}  // namespace

Placed Rows::write(std::size_t result) {
  Placed wanted = gpu_->place(instr_->result(result));
  Layout dense = Layout::row_major(wanted.layout.shape);
  Layout unmoved = wanted.layout;
  unmoved.offset = 0;
  if (dense.size() == 0 || unmoved == dense) return wanted;
  return detours_.emplace_back(gpu_->scratch(wanted.dtype, std::move(dense)), wanted).first;
}

Placed Rows::update(std::size_t operand, std::size_t result) {
  Placed updated = write(result);
  add_copy(*gpu_, gpu_->place(instr_->operand(operand)), updated);
  return updated;
}

void Rows::finish() {
  for (const auto& [from, into] : detours_) add_copy(*gpu_, from, into);
}

Pointer MessageTables::runs(const std::string& name, const std::vector<std::int32_t>& positions) const {
  return gpu_->table(graph_, "runs of " + name, [&] {
    std::vector<std::int32_t> firsts;
    for (auto block = positions.begin(); block != positions.end(); block += MessageGraph::kBlock) {
      const auto end = block + MessageGraph::kBlock;
      const auto breaks = [](std::int32_t a, std::int32_t b) { return b != a + 1; };
      firsts.push_back(std::adjacent_find(block, end, breaks) == end ? *block : -1);
    }
    return firsts;
  });
}

Kernel MessageTables::kernel(std::string_view file, std::string name, DType dtype) {
  const bool is_single = dtype == DType::float32;
  const double epsilon =
      is_single ? std::numeric_limits<float>::epsilon() : std::numeric_limits<double>::epsilon();
  const auto real = [](double value) { return fmt::format("((T){:e})", value); };
  Kernel kernel(file, std::move(name));
  kernel.type("T", dtype)
      .define("LARGEST_MESSAGE", real(ops::largest_message(dtype)))
      .define("WEIGHT_OF_RISE", real(ops::kWeightOfRise))
      .define("SHARE_OF_DEPTH", real(ops::kShareOfDepth))
      .define("DEPTH_OF_CERTAINTY", real(ops::kDepthOfCertainty))
      .define("ROUNDING", real(ops::kRoundingErrors * epsilon));
  return kernel;
}

void MessageTables::pass_variables(Kernel& kernel) const {
  const auto first_states = [&] {
    std::vector<std::int32_t> firsts = graph_->variables;
    for (std::int32_t& entry : firsts) entry = entry < 0 ? -1 : graph_->factors->first_state(entry);
    return firsts;
  };
  kernel.pass("blocks", list("blocks", graph_->blocks))
      .pass("first_states", gpu_->table(graph_, "first states", first_states))
      .pass("state_count", graph_->factors->state_count())
      .pass("belief_size", graph_->belief_size);
}

void MessageTables::pass_priors(Kernel& kernel) const {
  kernel.pass("priors", list("priors", graph_->priors)).pass("has_priors", graph_->priors.empty() ? 0 : 1);
}

void MessageTables::pass_factors(Kernel& kernel) const {
  kernel.declare("GLOBAL const Group* groups")
      .pass("groups", list("groups", graph_->groups))
      .declare("GLOBAL const Slot* slots")
      .pass("slots", list("slots", graph_->slots))
      .declare("GLOBAL const i32* sources")
      .pass("sources", list("sources", graph_->sources))
      .declare("GLOBAL const u32* value_starts")
      .pass("value_starts", list("value starts", graph_->values))
      .declare("GLOBAL const f64* logs")
      .pass("logs", gpu_->table(graph_, "logs", [&] { return graph_->factors->values(); }));
}

CaseTeams::CaseTeams(std::int64_t case_count, std::int64_t items)
    : cases(case_count),
      team_size(std::min<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(items)), kGroupSize)) {
  // This is several times the groups that the largest device holds, and few enough for one group to combine
  // quickly.
  constexpr std::int64_t kMostParts = 4096;
  parts = std::clamp<std::int64_t>(divide_up(items, team_size), 1, kMostParts);
}

Launch CaseTeams::launch(Kernel& kernel) const {
  kernel.pass("cases", cases).pass("parts", parts).pass("team_size", team_size);
  return kernel.launch_over(cases * parts * team_size);
}

Launch CaseTeams::combine(const Placed& partials, const Placed& active, const Placed& results,
                          std::optional<double> start) const {
  return MessageTables::kernel("beliefs.cl", "combine_parts", DType::float64)
      .pass("partials", partials)
      .pass("results", results)
      .pass("active", active)
      .pass("parts", parts)
      .pass("adds", start ? 1 : 0)
      .pass_real("start", start.value_or(0), DType::float64)
      .launch(cases);
}

std::vector<Stages> launches_of(std::span<const std::int64_t> items) {
  // One more pass over the items costs a group about as much as a launch does.
  constexpr std::int64_t kMostForOneGroup = 2 * kGroupSize;
  constexpr std::int64_t kMostGroups = 1 << 16;
  std::vector<Stages> launches;
  for (std::int64_t stage = 0; stage < std::ssize(items); ++stage) {
    const std::int64_t groups =
        items[stage] <= kMostForOneGroup ? 1 : std::min(divide_up(items[stage], kGroupSize), kMostGroups);
    if (groups > 1 || launches.empty() || launches.back().groups > 1)
      launches.push_back({stage, stage, groups});
    ++launches.back().end;
  }
  return launches;
}

bool lower_inference(const ir::Instr& instr, Lowering& gpu) {
  return lower_inference_ops<ops::PackUnaries, ops::SendMessages, ops::UpdateBeliefs, ops::ChangeDomain,
                             ops::Marginals, ops::BetheLogZ, ops::DecodeAssignment, ops::Contract,
                             ops::TraceBack, ops::ForwardBackward, ops::SweepTree, ops::FactorMarginals>(
      instr, gpu);
}

}  // namespace plait::gpu
