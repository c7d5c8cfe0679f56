// Exact inference on any graph with no cycle, by one sweep of messages to the roots and one back. It needs a
// few numbers for each edge, where a junction tree needs kilobytes and tabulates every factor.
#include "bp/message_layout.hpp"
#include "bp/simplify.hpp"
#include "graph/front_end.hpp"
#include "ops/factor_marginals.hpp"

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
  // A GPU decodes in time quadratic in the length of a clause, so for `map` long ones become chains. The
  // layout for `map` is the one that orders the variables from the roots.
  Tree(const Factors& factors, Task task, bool has_factor_marginals)
      : task_(task),
        has_factor_marginals_(has_factor_marginals),
        visible_(factors->variable_count()),
        structure_(lay_out_messages(task == Task::map ? shorten_factors(factors) : factors,
                                    {.task = Task::map, .schedule = Schedule::parallel}, nullptr, {})),
        sweep_(std::make_shared<ops::SweepTree>(structure_, semiring_of(task), branches_of(*structure_))) {}

  Method method() const override { return Method::exact; }
  double size() const override { return structure_->message_size + 3.0 * structure_->belief_size; }

  NamedTensors append(Script& script, const Cases& cases) const override {
    const graph::Label label(script.graph(), "exact inference");
    Value logs = as_type(cases.unaries, DType::float64);
    if (const std::int64_t hidden = structure_->factors->state_count() - logs.dim(1); hidden > 0)
      logs = concat({logs, logs.number(0).broadcast_to({cases.count(), hidden})}, 1);
    const Value unaries = apply<ops::PackUnaries>({logs}, structure_)[0];
    const Value messages = bp::apply(sweep_, {unaries})[0];

    const Value every_case = script.constant(Array::from({cases.count()}, std::vector(cases.count(), true)));
    const Value no_change = script.constant(Array::zeros(DType::float64, {cases.count()}));
    const std::vector<Value> updated = apply<ops::UpdateBeliefs>(
        {unaries, messages, unaries, no_change, every_case}, structure_, ops::Domain::logs, false);
    const Value& beliefs = updated[0];
    const Value is_possible = updated[1] < (structure_->constant > kImpossible ? HUGE_VAL : 0);
    const auto log_z = [&](const Value& wanted) {
      return apply<ops::BetheLogZ>({logs, messages, beliefs, wanted}, structure_)[0];
    };

    NamedTensors results;
    if (task_ == Task::mar) {
      const Value marginals = apply<ops::Marginals>({beliefs, is_possible}, structure_)[0];
      results["marginals"] = as_type(marginals, cases.unaries.dtype());
      if (has_factor_marginals_) {
        const Value joint =
            apply<ops::FactorMarginals>({marginals, messages, beliefs, is_possible}, structure_)[0];
        results["factor_marginals"] = as_type(joint, cases.unaries.dtype());
      }
      // Messages are normalised, so digits are lost only where huge ones oppose each other.
      const Value is_doubtful = has_huge(messages);
      results[kExactLog] = where(is_possible && !is_doubtful, 0, log_z(is_possible && is_doubtful));
    } else if (task_ == Task::pr) {
      results[kExactLog] = log_z(is_possible);
    } else {
      const std::vector<Value> decoded =
          apply<ops::DecodeAssignment>({logs, messages, beliefs, is_possible}, structure_);
      results["assignment"] = decoded[0].slice(1, 0, visible_);
      results[kExactLog] = decoded[1];
    }
    return results;
  }

 private:
  static Value has_huge(const Value& logs) {
    const Value sizes = abs(logs);
    return where(sizes < HUGE_VAL, sizes, 0).max({1}) > kLargestLogZ;
  }

  Task task_;
  bool has_factor_marginals_;
  std::int32_t visible_;
  std::shared_ptr<const MessageGraph> structure_;
  std::shared_ptr<const ops::SweepTree> sweep_;
};

}  // namespace

std::unique_ptr<Inference> set_up_tree(const Factors& factors, const Settings& settings) {
  return std::make_unique<Tree>(factors, settings.task, settings.factor_marginals);
}

}  // namespace plait::bp
