// TRW-S. Each stage of the PairGraph is a launch, in which a work-group takes a tile of a case.
#include "ops/labelling.hpp"

#include <bit>

#include "backends/gpu/lowering/inference.hpp"
#include "ops/assignments.hpp"

namespace plait::gpu {
namespace {

using ops::PairGraph;

// kernels/labelling.cl reads these as they are.
static_assert(sizeof(PairGraph::Node) == 16 && sizeof(PairGraph::Link) == 16);

class Labeller {
 public:
  Labeller(const ops::LabellingOp& op, Rows& rows, Lowering& gpu)
      : op_(&op),
        graph_(op.graph().get()),
        rows_(&rows),
        gpu_(&gpu),
        row_(std::bit_ceil<std::uint32_t>(graph_->most_width)),
        team_(std::min<std::int64_t>(row_, kGroupSize)) {}

  void pack() const {
    const Placed partials = partials_for(graph_->node_count());
    launch_parts(kernel("pack_label_unaries")
                     .pass("packed", rows_->write(0))
                     .pass("nodes", list("nodes", graph_->nodes))
                     .pass("variables", list("variables", graph_->variables))
                     .pass("priors", list("priors", graph_->priors))
                     .pass("has_priors", graph_->priors.empty() ? 0 : 1)
                     .pass("unary_size", graph_->unary_size)
                     .reach(rows_->cases() * graph_->unary_size)
                     .pass_real("slack", ops::rounding_slack(rows_->dtype()), DType::float64)
                     .pass_real("least", -ops::largest_message(graph_->dtype), DType::float64),
                 partials);
    add_up(partials, 1, graph_->constant);
  }

  void reweight() const {
    const Placed partials = rows_->scratch(DType::float64, tile_count());
    Kernel sweep = over_tiles("reweight", rows_->update(2, 0), partials);
    launch_stages(sweep.fix("is_forward", 1), true, 0.5);
    launch_stages(sweep.fix("is_forward", 0), false, 0.5);
    add_up(partials, 1, 0, -kImpossible);
  }

  void choose(ops::ChooseLabels::Given given) const {
    const Placed scores = rows_->scratch(DType::float64, tile_count());
    const Placed moves = rows_->scratch(DType::float64, tile_count());
    launch_stages(over_tiles("choose_labels", rows_->read(2), scores)
                      .pass("labels", rows_->update(4, 0))
                      .pass("temperatures", rows_->read(5))
                      .pass("partial_moves", moves)
                      .pass_real("penalty", ops::penalty_of_zero(graph_->dtype), DType::float64)
                      .pass("node_count", graph_->node_count())
                      .pass("takes_messages", given == ops::ChooseLabels::Given::messages ? 1 : 0),
                  true, 1);
    add_up(scores, 1, 0, kImpossible);
    add_up(moves, 2, 0, 0);
  }

  void read() const {
    const FactorList& factors = *graph_->factors;
    const Placed assignment = rows_->write(0);
    gpu_->add("assign labels",
              kernel("assign_labels")
                  .pass("labels", rows_->read(1))
                  .pass("variables", list("variables", graph_->variables))
                  .pass("assignment", assignment)
                  .pass("count", assignment.layout.size())
                  .pass("node_count", graph_->node_count())
                  .launch_over(assignment.layout.size()),
              0);

    struct Record {
      std::int64_t values;
      std::int32_t scope;
      std::int32_t kind;
    };
    std::vector<Record> records(factors.factor_count() + 1);
    std::vector<std::int32_t> scopes;
    factors.for_each_factor([&](std::int32_t number, const Factor& factor) {
      records[number].values = factors.offset_of(factor);
      records[number].kind = static_cast<std::int32_t>(factor.kind);
      for (const std::int32_t variable : factor.scope) scopes.push_back(variable);
      records[number + 1].scope = static_cast<std::int32_t>(scopes.size());
    });
    const Placed partials = partials_for(std::max(graph_->node_count(), factors.factor_count()));
    launch_parts(kernel("score_assignment")
                     .pass("assignment", assignment)
                     .pass("factors", list("factors", records))
                     .pass("scopes", list("scopes", scopes))
                     .pass("logs", share("logs", std::as_bytes(factors.values())))
                     .pass("factor_count", factors.factor_count()),
                 partials);
    add_up(partials, 1, 0);
  }

 private:
  /// kernels/labelling.cl declares the same struct.
  struct Front {
    std::int32_t first;
    std::int32_t end;
    std::int32_t most_earlier;
    std::int32_t most_later;
  };

  std::int64_t tile_count() const { return std::ssize(graph_->tiles) - 1; }

  Pointer share(const char* name, std::span<const std::byte> bytes) const {
    return gpu_->table(op_->graph(), name, [&] { return bytes; });
  }
  template <class T>
  Pointer list(const char* name, const std::vector<T>& values) const {
    return share(name, std::as_bytes(std::span(values)));
  }

  Kernel kernel(const char* name) const {
    return Kernel("labelling.cl", name)
        .type("T", graph_->dtype)
        .type("U", rows_->dtype())
        .define("RESIDENT_GROUPS", 2)
        .define("LANES", graph_->lanes)
        .define("ROW", row_)
        .define("TEAM", team_)
        .define("NOISE_BITS", PairGraph::kNoiseBits);
  }

  /// Cuts each tile into fronts, of at most a node for each team. `starts` gets each tile's first, and the
  /// end.
  std::vector<Front> fronts(std::vector<std::int32_t>& starts) const {
    std::vector<Front> fronts;
    for (std::int32_t node = 0; node < graph_->node_count(); ++node) {
      const std::span earlier = graph_->earlier_links(node);
      const bool begins_tile = node == graph_->tiles[starts.size()];
      if (begins_tile) starts.push_back(static_cast<std::int32_t>(fronts.size()));
      const auto is_in_front = [&](const PairGraph::Link& link) { return link.other >= fronts.back().first; };
      if (begins_tile || (node - fronts.back().first) * team_ == kGroupSize ||
          std::ranges::any_of(earlier, is_in_front))
        fronts.push_back({node, node, 0, 0});
      Front& front = fronts.back();
      ++front.end;
      front.most_earlier = std::max(front.most_earlier, static_cast<std::int32_t>(earlier.size()));
      front.most_later =
          std::max(front.most_later, static_cast<std::int32_t>(graph_->later_links(node).size()));
    }
    starts.push_back(static_cast<std::int32_t>(fronts.size()));
    return fronts;
  }

  Kernel over_tiles(const char* name, const Placed& messages, const Placed& partials) const {
    std::int64_t widest = 0;
    for (std::size_t stage = 1; stage < graph_->stages.size(); ++stage)
      widest = std::max<std::int64_t>(widest, graph_->stages[stage] - graph_->stages[stage - 1]);
    std::vector<std::int32_t> starts;
    const Pointer cut = list("fronts", fronts(starts));
    return kernel(name)
        .pass("unaries", rows_->read(0))
        .pass("values", rows_->read(1))
        .pass("messages", messages)
        .pass("active", rows_->read(3))
        .pass("nodes", list("nodes", graph_->nodes))
        .pass("links", list("links", graph_->links))
        .pass("fronts", cut)
        .pass("tile_fronts", list("tile fronts", starts))
        .pass("spill", rows_->scratch(DType::float64, row_ > team_ ? 3 * row_ * widest : 1))
        .pass("partials", partials)
        .pass("unary_size", graph_->unary_size)
        .pass("message_size", graph_->message_size)
        .pass("tile_count", tile_count());
  }

  void launch_stages(Kernel& each, bool is_forward, double share) const {
    const std::int64_t count = std::ssize(graph_->stages) - 1;
    for (std::int64_t turn = 0; turn < count; ++turn) {
      const std::int64_t stage = is_forward ? turn : count - 1 - turn;
      const std::int64_t tiles = graph_->stages[stage + 1] - graph_->stages[stage];
      gpu_->add(
          op_->name(),
          each.pass("first_tile", graph_->stages[stage]).pass("tiles", tiles).launch(rows_->cases() * tiles),
          share * static_cast<double>(tiles) / static_cast<double>(tile_count()));
    }
  }

  Placed partials_for(std::int64_t items) const {
    return rows_->scratch(DType::float64, CaseTeams(rows_->cases(), std::max<std::int64_t>(items, 1)).parts);
  }

  /// Launches a kernel that reads the given unaries, with a group for each of `partials`.
  void launch_parts(Kernel& each, const Placed& partials) const {
    std::vector<std::int32_t> first_states(graph_->node_count() + 1);
    for (std::int32_t variable = 0; std::int32_t & first : first_states)
      first = graph_->factors->first_state(variable++);
    each.pass("unaries", rows_->read(0))
        .pass("first_states", list("first states", first_states))
        .pass("partials", partials)
        .pass("node_count", graph_->node_count())
        .pass("state_count", graph_->factors->state_count())
        .pass("parts", partials.layout.shape[1]);
    gpu_->add(op_->name(), each.launch(partials.layout.size()));
  }

  /// A case that is not active gets `idle`, if there is one.
  void add_up(const Placed& partials, std::size_t result, double start,
              std::optional<double> idle = {}) const {
    gpu_->add("add parts",
              kernel("add_parts_up")
                  .pass("partials", partials)
                  .pass("active", idle ? rows_->read(3) : partials)
                  .pass("results", rows_->write(result))
                  .pass("parts", partials.layout.shape[1])
                  .pass("has_flags", idle ? 1 : 0)
                  .pass_real("start", start, DType::float64)
                  .pass_real("idle", idle.value_or(0), DType::float64)
                  .launch(rows_->cases()),
              0);
  }

  const ops::LabellingOp* op_;
  const PairGraph* graph_;
  Rows* rows_;
  Lowering* gpu_;
  /// The room for a node's states, and the work-items that share them.
  std::int64_t row_;
  std::int64_t team_;
};

}  // namespace

bool lower_labelling(const ir::Instr& instr, Lowering& gpu) {
  const auto* op = ops::op_of<ops::LabellingOp>(instr);
  if (op == nullptr) return false;
  Rows rows(instr, gpu);
  const Labeller labeller(*op, rows, gpu);
  if (ops::op_of<ops::PackLabelUnaries>(instr) != nullptr) labeller.pack();
  if (ops::op_of<ops::ReweightMessages>(instr) != nullptr) labeller.reweight();
  if (const auto* choice = ops::op_of<ops::ChooseLabels>(instr)) labeller.choose(choice->given());
  if (ops::op_of<ops::ReadLabels>(instr) != nullptr) labeller.read();
  rows.finish();
  return true;
}

}  // namespace plait::gpu
