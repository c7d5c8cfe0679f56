// Lowers the sending of messages from factors. A layer takes a launch for each Group of binary pairs and each
// large Group with few states, one for all its constraints, one for its pairs with many states, and one for
// the rest.
#include <fmt/format.h>

#include "backends/cpu/message_values.hpp"
#include "backends/gpu/lowering/inference.hpp"

namespace plait::gpu {
namespace {

class MessageSender {
 public:
  MessageSender(const ops::SendMessages& op, Rows& rows, Lowering& gpu)
      : op_(&op),
        graph_(op.graph().get()),
        rows_(&rows),
        gpu_(&gpu),
        tables_(op, gpu),
        packed_(cpu::derive_values(gpu.builder(), *graph_, op.semiring(), rows.dtype(), kBlock)),
        messages_(rows.update(0, 0)),
        beliefs_(graph_->layer_ends.size() > 1 ? rows.update(1, 1) : rows.read(1)),
        active_(rows.read(2)),
        scratch_(rows.scratch(rows.dtype(), 3 * most_room())),
        wide_scratch_(rows.scratch(DType::float64, most_room())) {}

  void add_layers() {
    for (std::int32_t number = 0; const std::int32_t end : graph_->layer_ends) {
      updates_beliefs_ = end != graph_->layer_ends.back();
      std::vector<std::int32_t> constraints;
      std::vector<std::int32_t> wide_pairs;
      std::vector<std::int32_t> others;
      for (; number < end; ++number) {
        switch (rule_for(graph_->groups[number])) {
          case Rule::pair: add_pairs(graph_->groups[number]); break;
          case Rule::fixed_shape: add_fixed_shape(number); break;
          case Rule::constraint: constraints.push_back(number); break;
          case Rule::wide_pair: wide_pairs.push_back(number); break;
          case Rule::any_shape: others.push_back(number); break;
        }
      }
      if (!constraints.empty()) add_constraints(constraints);
      if (!wide_pairs.empty()) add_wide_pairs(wide_pairs);
      if (!others.empty())
        add_states(kernel("send_states.cl", "send_states").define("RESIDENT_GROUPS", 2), others);
    }
  }

 private:
  using Group = ops::MessageGraph::Group;
  static constexpr std::int32_t kBlock = ops::MessageGraph::kBlock;

  enum class Rule : std::uint8_t { pair, constraint, fixed_shape, wide_pair, any_shape };

  /// kernels/send.cl declares the same struct.
  struct Chunk {
    std::int32_t group;
    std::int32_t first;
    std::int64_t room;
  };

  Rule rule_for(const Group& group) const {
    // Within this span of logarithms, any weight that underflows is below the rounding error of the pair's
    // least weight.
    const double widest_span = rows_->dtype() == DType::float32 ? 60 : 600;
    // A Group gets a kernel of its own if it has enough factors to be worth it, and registers hold their
    // states.
    constexpr std::int32_t kLeastFactors = 512;
    constexpr std::int32_t kMostStates = 24;
    // A wide pair keeps three arrays in the group's memory, for each of kBlock factors.
    constexpr std::size_t kMostBytes = kSharedBytes / 4 / kBlock;

    if (ops::MessageGraph::is_binary_pair(group))
      return op_->semiring() == ops::Semiring::max || group.span <= widest_span ? Rule::pair
                                                                                : Rule::any_shape;
    if (group.kind == FactorKind::clause || group.kind == FactorKind::parity) return Rule::constraint;
    const auto [fewest, most] = range_of_states(group);
    if (group.arity == 2 && group.states > kBlock && fewest > 2 &&
        most * size_of(rows_->dtype()) <= kMostBytes)
      return Rule::wide_pair;
    return group.states <= kMostStates && group.count >= kLeastFactors ? Rule::fixed_shape : Rule::any_shape;
  }

  std::pair<std::int32_t, std::int32_t> range_of_states(const Group& group) const {
    const auto [fewest, most] =
        std::ranges::minmax(graph_->slots_of(group), {}, &ops::MessageGraph::Slot::states);
    return {fewest.states, most.states};
  }

  std::int64_t entries_of(const Group& group) const {
    std::int64_t entries = 1;
    for (const ops::MessageGraph::Slot& slot : graph_->slots_of(group)) entries *= slot.states;
    return entries;
  }

  static std::int64_t padded_count(const Group& group) { return divide_up(group.count, kBlock) * kBlock; }

  /// Returns the elements that one scratch array needs for one case.
  std::int64_t most_room() const {
    std::int64_t most = 0;
    for (std::int32_t number = 0; const std::int32_t end : graph_->layer_ends) {
      std::int64_t room = 0;
      for (; number < end; ++number) {
        const Group& group = graph_->groups[number];
        if (rule_for(group) == Rule::any_shape) room += padded_count(group) * group.states;
      }
      most = std::max(most, room);
    }
    return most;
  }

  double share_of(const Group& group) const {
    return static_cast<double>(padded_count(group) * group.arity) /
           static_cast<double>(graph_->sources.size());
  }

  Kernel kernel(std::string_view file, std::string name) const {
    Kernel kernel = MessageTables::kernel(file, std::move(name), rows_->dtype());
    kernel.define("SUMS", op_->semiring() == ops::Semiring::sum ? 1 : 0)
        .pass("messages", messages_)
        .pass("beliefs", beliefs_)
        .pass("active", active_)
        .pass("packed", Pointer(packed_.values))
        .pass("cases", rows_->cases())
        .pass("message_size", graph_->message_size)
        .pass("belief_size", graph_->belief_size)
        .pass("updates_beliefs", updates_beliefs_ ? 1 : 0)
        .pass_real("damping", op_->damping(), rows_->dtype());
    return kernel;
  }

  void add_pairs(const Group& group) const {
    const ops::MessageGraph::Slot& front = graph_->slots[group.first_slot];
    const bool is_odds = op_->domain() == ops::Domain::odds;
    gpu_->add(
        is_odds ? "send odds" : "send pairs",
        kernel("send_binary.cl", "send_pairs")
            .define("AS_ODDS", is_odds ? 1 : 0)
            .pass("sources", tables_.list("sources", graph_->sources) + front.sources * sizeof(std::int32_t))
            .pass("source_runs",
                  tables_.runs("sources", graph_->sources) + front.sources / kBlock * sizeof(std::int32_t))
            .pass("packed_starts", Pointer(packed_.places) + group.values / kBlock * sizeof(std::int64_t))
            .pass("first_message", front.messages)
            .pass("count", group.count)
            .pass("padded", padded_count(group))
            .pass_real("most_odds", std::exp(ops::OddsRange(*graph_, rows_->dtype()).belief), rows_->dtype())
            .launch_over(rows_->cases() * padded_count(group)),
        share_of(group));
  }

  /// Each factor has a `team` of work-items.
  void add_chunks(std::string name, Kernel& kernel, const std::vector<std::int32_t>& numbers,
                  int team = 1) const {
    std::vector<Chunk> chunks;
    double share = 0;
    for (std::int64_t room = 0; const std::int32_t number : numbers) {
      const Group& group = graph_->groups[number];
      for (std::int32_t first = 0; first < group.count; first += kBlock, room += kBlock * group.states)
        chunks.push_back({number, first, room});
      share += share_of(group);
    }
    kernel.pass("chunks", gpu_->table(chunks))
        .pass("chunk_count", std::ssize(chunks))
        .pass("packed_starts", Pointer(packed_.places));
    gpu_->add(std::move(name), kernel.launch_over(rows_->cases() * std::ssize(chunks) * kBlock * team),
              share);
  }

  void add_constraints(const std::vector<std::int32_t>& numbers) const {
    add_chunks("send constraints",
               kernel("send_binary.cl", "send_constraints")
                   .define("RESIDENT_GROUPS", 3)
                   .pass("groups", tables_.list("groups", graph_->groups))
                   .pass("slots", tables_.list("slots", graph_->slots))
                   .pass("sources", tables_.list("sources", graph_->sources)),
               numbers);
  }

  void add_wide_pairs(const std::vector<std::int32_t>& numbers) const {
    constexpr int kTeam = kGroupSize / kBlock;
    std::int32_t most = 0;
    for (const std::int32_t number : numbers)
      most = std::max(most, range_of_states(graph_->groups[number]).second);
    Kernel teams = kernel("send_wide.cl", "send_wide_pairs");
    tables_.pass_factors(teams.define("SHARE", divide_up(most, kTeam)).define("RESIDENT_GROUPS", 2));
    add_chunks("send wide pairs", teams, numbers, kTeam);
  }

  void add_states(Kernel kernel, const std::vector<std::int32_t>& numbers) const {
    tables_.pass_factors(kernel);
    kernel.pass("scratch", scratch_)
        .pass("wide_scratch", wide_scratch_)
        .pass("room", wide_scratch_.layout.shape[1]);
    add_chunks("send messages", kernel, numbers);
  }

  void add_fixed_shape(std::int32_t number) const {
    const Group& group = graph_->groups[number];
    const std::span<const ops::MessageGraph::Slot> slots = graph_->slots_of(group);
    // Three groups have the registers for 48 bytes of states in each array, and two for twice that.
    const auto bytes = static_cast<std::int64_t>(group.states * size_of(rows_->dtype()));
    const std::int64_t resident = std::max<std::int64_t>(4 - divide_up(bytes, 48), 1);
    std::string states_of;
    for (int i = 0; const ops::MessageGraph::Slot& slot : slots)
      states_of += fmt::format("(i) == {} ? {} : ", i++, slot.states);
    add_states(kernel("send_states.cl", "send_states")
                   .define("RESIDENT_GROUPS", resident)
                   .define("ARITY", group.arity)
                   .define("STATES", group.states)
                   .define("MOST_STATES", range_of_states(group).second)
                   .define("REACH", group.kind == FactorKind::distance ? group.reach : 1)
                   .define("LINES", entries_of(group) / slots.back().states)
                   .define("STATES_OF(i)", fmt::format("({}1)", states_of))
                   .define("IS_TABLE", group.kind == FactorKind::table ? 1 : 0),
               {number});
  }

  const ops::SendMessages* op_;
  const ops::MessageGraph* graph_;
  Rows* rows_;
  Lowering* gpu_;
  MessageTables tables_;
  cpu::PackedValues packed_;
  Placed messages_;
  Placed beliefs_;
  Placed active_;
  Placed scratch_;
  Placed wide_scratch_;
  bool updates_beliefs_ = false;
};

}  // namespace

void add_inference(const ops::SendMessages& op, Rows& rows, Lowering& gpu) {
  MessageSender(op, rows, gpu).add_layers();
}

}  // namespace plait::gpu
