// Exact inference on a graph with no cycle, by one sweep of messages to the roots and one back. It needs a
// few numbers for each edge, where a junction tree needs kilobytes and tabulates every factor.
#include "bp/message_layout.hpp"
#include "bp/simplify.hpp"
#include "graph/front_end.hpp"
#include "ops/messages.hpp"

namespace plait::bp {
namespace {

using ops::MessageGraph;

/// Lists each factor with the edge to its parent variable. Parents come before their children.
std::vector<ops::SweepTree::Branch> branches_of(const MessageGraph& graph) {
  std::vector<ops::SweepTree::Branch> branches;
  std::vector<bool> is_reached(graph.values.size());
  for (const std::int32_t place : graph.order) {
    const MessageGraph::VariableBlock& block = graph.blocks[place / MessageGraph::kBlock];
    for (std::int32_t i = 0; i < block.degree; ++i) {
      const std::int32_t edge = graph.edge_of(place, i);
      if (edge < MessageGraph::kBlock) continue;
      const MessageGraph::Slot& slot = graph.slot_of(edge);
      const std::int32_t factor = slot.factor_of(edge);
      const std::int32_t number = graph.groups[slot.group].values + factor;
      if (!is_reached[number])
        branches.push_back({static_cast<std::int32_t>(&slot - graph.slots.data()), factor});
      is_reached[number] = true;
    }
  }
  return branches;
}

class Tree final : public Inference {
 public:
  // Decoding takes time quadratic in the length of a clause, so for `map` long ones become chains. The layout
  // for `map` is the one that orders the variables from the roots.
  Tree(const Factors& factors, Task task)
      : task_(task),
        visible_(factors->variable_count()),
        structure_(lay_out_messages(task == Task::map ? shorten_factors(factors) : factors,
                                    {.task = Task::map, .schedule = Schedule::parallel}, nullptr, {})),
        sweep_(std::make_shared<ops::SweepTree>(structure_, semiring_of(task), branches_of(*structure_))) {}

  Method method() const override { return Method::exact; }
  double size() const override { return structure_->message_size + 3.0 * structure_->belief_size; }

  NamedTensors append(Graph& graph, Program& program, const Cases& cases) const override {
    const graph::Label label(graph, "exact inference");
    const auto zeros = [&](const Shape& shape) {
      return graph.constant(Array::zeros(DType::float64, {})).broadcast_to(shape);
    };
    Tensor logs = graph::as_type(program, cases.unaries, DType::float64);
    if (const std::int64_t hidden = structure_->factors->state_count() - logs.dim(1); hidden > 0)
      logs = concat({logs, zeros({cases.count(), hidden})}, 1);
    const Tensor unaries = apply<ops::PackUnaries>(program, {logs}, structure_)[0];
    const Tensor messages = graph::apply(program, sweep_, {unaries});
    if (!cases.progress.empty()) send(program, zeros({2}), cases.progress);

    const Tensor every_case = graph.constant(Array::from({cases.count()}, std::vector(cases.count(), true)));
    const Tensor no_change = graph.constant(Array::zeros(DType::float64, {cases.count()}));
    const std::vector<Tensor> updated = apply<ops::UpdateBeliefs>(
        program, {unaries, messages, unaries, no_change, every_case}, structure_, ops::Domain::logs, false);
    const Tensor& beliefs = updated[0];
    const Tensor is_possible = less(program, updated[1], structure_->constant > kImpossible ? HUGE_VAL : 0);
    const auto log_z = [&](const Tensor& wanted) {
      return apply<ops::BetheLogZ>(program, {logs, messages, beliefs, wanted}, structure_)[0];
    };

    NamedTensors results;
    if (task_ == Task::mar) {
      const Tensor marginals = apply<ops::Marginals>(program, {beliefs, is_possible}, structure_)[0];
      results["marginals"] = graph::as_type(program, marginals, cases.unaries.dtype());
      // Messages are normalised, so digits are lost only where huge ones oppose each other.
      results[kExactLogZ] = log_z(logical_and(program, is_possible, has_huge(program, messages)));
    } else if (task_ == Task::pr) {
      results["log10_z"] = to_log10(program, log_z(is_possible));
    } else {
      const std::vector<Tensor> decoded =
          apply<ops::DecodeAssignment>(program, {logs, messages, beliefs, is_possible}, structure_);
      results["assignment"] = decoded[0].slice(1, 0, visible_);
      results["log10_score"] = to_log10(program, decoded[1]);
    }
    add_exact_status(graph, program, is_possible, results);
    return results;
  }

 private:
  static Tensor has_huge(Program& program, const Tensor& logs) {
    const Tensor sizes = abs(program, logs);
    const Tensor finite = where(program, less(program, sizes, HUGE_VAL), sizes, 0);
    return less(program, kLargestLogZ, reduce(program, Reduction::max, finite, {1}));
  }

  Task task_;
  std::int32_t visible_;
  std::shared_ptr<const MessageGraph> structure_;
  std::shared_ptr<const ops::SweepTree> sweep_;
};

}  // namespace

std::unique_ptr<Inference> set_up_tree(const Factors& factors, Task task) {
  return std::make_unique<Tree>(factors, task);
}

}  // namespace plait::bp
