// From the messages of max-product to an assignment, in time linear in the size of the factors.
#include <ranges>

#include "ops/assignments.hpp"
#include "ops/messages.hpp"

namespace plait::ops {
namespace {

/// Clauses and parity checks gather one bit from their variables: whether any raises it, or an odd number.
bool has_bit(const MessageGraph::Group& group) {
  return group.kind == FactorKind::clause || group.kind == FactorKind::parity;
}

/// A factor's part in the choice of one variable's state.
struct Touch {
  const MessageGraph::Slot* slot;
  const MessageGraph::Group* group;
  std::int32_t factor;
  std::int32_t edge;  ///< Its position in the graph's `edges`.

  bool gathers_bit() const { return has_bit(*group); }
};

/// What is known of a factor so far.
struct Tally {
  std::int32_t decided;
  std::int32_t raised;      ///< The decided variables that raise its bit.
  std::int32_t changed_in;  ///< The last pass of moves in which a variable of it changed.
};

constexpr std::int64_t kWordsPerTally = sizeof(Tally) / sizeof(std::int32_t);

std::int64_t size_of_outlooks(const MessageGraph& graph) {
  return std::ranges::any_of(graph.groups, has_bit) ? std::ssize(graph.edges) + std::ssize(graph.values) : 0;
}

class Decoding {
 public:
  Decoding(const MessageGraph& graph, Views operands, Views results, std::int64_t index)
      : graph_(&graph),
        unaries_(operands[0], index),
        messages_(operands[1], index),
        beliefs_(operands[2], index),
        cavities_(scratch_in<double>(results[2])),
        fresh_(cavities_ + graph.most_states),
        totals_(fresh_ + graph.most_states),
        outlooks_(scratch_in<double>(results[4]), results[4].layout->size()),
        decided_(scratch_in<std::int32_t>(results[3])),
        tallies_(reinterpret_cast<Tally*>(decided_ + graph.belief_size)) {}

  std::int32_t state_in(std::int32_t place) const { return decided_[belief_of(place)]; }

  void decide_all() const {
    std::fill_n(decided_, graph_->belief_size, -1);
    std::fill_n(tallies_, graph_->values.size(), Tally{});
    if (!outlooks_.empty()) look_ahead();
    for (const std::int32_t place : graph_->order) {
      const std::span<double> totals = start_with_unaries(place);
      for_each_touch(
          place, [&](const Touch& touch) { add_message(touch, totals); },
          [&](std::int32_t message) { add_stored(message, totals); });
      // If earlier choices have left it no state, it keeps to its own belief.
      if (!(std::ranges::max(totals) > kImpossible))
        unpack(static_cast<std::int32_t>(totals.size()), rows_at(beliefs_, belief_of(place)), totals_);
      decide(place, best_of(totals), 0);
    }
  }

  /// A variable that another rank shares stays as it is.
  void improve() const {
    for (std::int32_t pass = 1, last_move = 0; pass <= std::min(last_move + 1, kMostPassesOfMoves); ++pass) {
      for (const std::int32_t place : graph_->order) {
        bool has_news = false;
        bool is_shared = false;
        for_each_touch(
            place, [&](const Touch& touch) { has_news |= tally_of(touch).changed_in + 1 >= pass; },
            [&](std::int32_t /*message*/) { is_shared = true; });
        if (!has_news || is_shared) continue;
        const std::span<double> totals = start_with_unaries(place);
        const std::int32_t state = state_in(place);
        for_each_touch(place, [&](const Touch& touch) {
          add_weights(touch, state, penalty_of_zero(DType::float64), totals);
        });
        if (const std::int32_t best = best_of(totals); totals[best] > totals[state])
          decide(place, best, last_move = pass);
      }
    }
  }

 private:
  static std::int32_t best_of(std::span<const double> totals) {
    return static_cast<std::int32_t>(std::ranges::max_element(totals) - totals.begin());
  }

  std::int32_t belief_of(std::int32_t place) const {
    return graph_->blocks[place / MessageGraph::kBlock].beliefs + place % MessageGraph::kBlock;
  }
  std::int32_t source_of(const MessageGraph::Slot& slot, const Touch& touch) const {
    return graph_->sources[slot.sources + touch.factor];
  }
  Tally& tally_of(const Touch& touch) const { return tallies_[touch.group->values + touch.factor]; }
  const double* values_of(const Touch& touch) const { return graph_->values_of(*touch.group, touch.factor); }

  std::int32_t raising_state(const Touch& touch) const {
    if (touch.group->kind == FactorKind::parity) return 1;
    return static_cast<std::int32_t>(values_of(touch)[touch.slot - &graph_->slots[touch.group->first_slot]]);
  }

  /// Calls `own(touch)` for each of a variable's factors, and `foreign(message)` for each other rank's.
  template <class Own, class Foreign = void (*)(std::int32_t)>
  void for_each_touch(
      std::int32_t place, const Own& own, const Foreign& foreign = [](std::int32_t) {}) const {
    const MessageGraph::VariableBlock& block = graph_->blocks[place / MessageGraph::kBlock];
    for (std::int32_t i = 0; i < block.degree; ++i) {
      const std::int32_t edge = block.edges + i * MessageGraph::kBlock + place % MessageGraph::kBlock;
      const std::int32_t message = graph_->edges[edge];
      if (message >= graph_->first_foreign) {
        foreign(message);
      } else if (message >= MessageGraph::kBlock) {
        const MessageGraph::Slot& slot = graph_->slots[graph_->edge_slots[edge]];
        own(Touch{&slot, &graph_->groups[slot.group], slot.factor_of(message), edge});
      }
    }
  }

  /// The outlook of an edge is the log-odds, by max-product, that the variables to be decided after its own
  /// will raise the factor's bit.
  void look_ahead() const {
    const std::span<double> so_far = outlooks_.subspan(graph_->edges.size());
    std::ranges::fill(so_far, kImpossible);
    for (const std::int32_t place : std::views::reverse(graph_->order)) {
      for_each_touch(place, [&](const Touch& touch) {
        if (!touch.gathers_bit()) return;
        double& odds = so_far[touch.group->values + touch.factor];
        outlooks_[touch.edge] = odds;
        const double own = cavity_of(beliefs_[belief_of(place)], messages_[graph_->edges[touch.edge]]);
        if (touch.group->kind == FactorKind::clause) {
          odds = std::max(odds, raising_state(touch) == 1 ? own : -own);
        } else {
          const double size = std::min(std::abs(odds), std::abs(own));
          odds = -std::copysign(size, odds) * std::copysign(1.0, own);
        }
      });
    }
  }

  std::span<double> start_with_unaries(std::int32_t place) const {
    const std::int32_t first = graph_->factors->first_state(graph_->variables[place]);
    const std::span<double> totals(totals_, graph_->blocks[place / MessageGraph::kBlock].states);
    for (std::int32_t at = first; double& total : totals) {
      total = unaries_[at] + (graph_->priors.empty() ? 0 : graph_->priors[at]);
      ++at;
    }
    return totals;
  }

  void decide(std::int32_t place, std::int32_t state, std::int32_t pass) const {
    const std::int32_t before = std::exchange(decided_[belief_of(place)], state);
    for_each_touch(place, [&](const Touch& touch) {
      Tally& tally = tally_of(touch);
      tally.decided += before < 0 ? 1 : 0;
      tally.changed_in = pass;
      if (!touch.gathers_bit()) return;
      const std::int32_t raising = raising_state(touch);
      tally.raised += (state == raising ? 1 : 0) - (before == raising ? 1 : 0);
    });
  }

  static void add(const double* logs, std::span<double> totals) {
    for (double& total : totals) total += *logs++;
  }

  void add_stored(std::int32_t message, std::span<double> totals) const {
    unpack(static_cast<std::int32_t>(totals.size()), rows_at(messages_, message), fresh_);
    add(fresh_, totals);
  }

  /// Adds what a factor says of an undecided variable, given those that are decided.
  void add_message(const Touch& touch, std::span<double> totals) const {
    const Tally& tally = tally_of(touch);
    if (tally.decided == 0) return add_stored(graph_->edges[touch.edge], totals);
    if (touch.gathers_bit()) return add_bit(touch, tally.raised, outlooks_[touch.edge], kImpossible, totals);
    if (tally.decided + 1 == touch.group->arity) return add_weights(touch, -1, kImpossible, totals);

    std::int32_t first = 0;
    std::int32_t own_first = 0;
    for (const MessageGraph::Slot& slot : graph_->slots_of(*touch.group)) {
      if (&slot == touch.slot) own_first = first;
      const auto belief = rows_at(beliefs_, source_of(slot, touch));
      const auto message = rows_at(messages_, slot.message(touch.factor));
      unpack(
          slot.states, [&](std::int32_t row) { return cavity_of(belief(row), message(row)); },
          cavities_ + first);
      if (const std::int32_t state = decided_[source_of(slot, touch)]; state >= 0) {
        std::fill_n(cavities_ + first, slot.states, kImpossible);
        cavities_[first + state] = 0;
      }
      first += slot.states;
    }
    factor_messages(*graph_, *touch.group, touch.factor, Semiring::max, cavities_, fresh_);
    add(fresh_ + own_first, totals);
  }

  /// Of the other variables, `raised` have raised the bit, and the undecided will do so at these `odds`.
  void add_bit(const Touch& touch, std::int32_t raised, double odds, double least,
               std::span<double> totals) const {
    const auto at_odds = [&](double log) { return std::min(std::max(log, least), 0.0); };
    if (touch.group->kind == FactorKind::clause) {
      if (raised == 0) totals[1 - raising_state(touch)] += at_odds(odds);
      return;
    }
    const std::int32_t completing = (raised + static_cast<std::int32_t>(*values_of(touch))) % 2;
    totals[completing] += at_odds(-odds);
    totals[1 - completing] += at_odds(odds);
  }

  /// Adds a factor's logarithms, or `least` if that is more. All its other variables are decided, and this
  /// one is in `state`, or -1.
  void add_weights(const Touch& touch, std::int32_t state, double least, std::span<double> totals) const {
    if (touch.gathers_bit()) {
      const std::int32_t raised = tally_of(touch).raised - (state == raising_state(touch) ? 1 : 0);
      return add_bit(touch, raised, kImpossible, least, totals);
    }
    // With this variable in state 0, the entry of a table, and the stride of its axis.
    std::int64_t entry = 0;
    std::int64_t stride = 0;
    std::int32_t other = 0;
    for (const MessageGraph::Slot& slot : graph_->slots_of(*touch.group)) {
      const bool is_own = &slot == touch.slot;
      if (!is_own) other = decided_[source_of(slot, touch)];
      entry = entry * slot.states + (is_own ? 0 : other);
      stride = is_own ? 1 : stride * slot.states;
    }
    const double* const values = values_of(touch);
    const bool is_table = touch.group->kind == FactorKind::table;
    for (std::int32_t own = 0; own < std::ssize(totals); ++own) {
      const double log =
          is_table ? values[entry + own * stride] : -distance_cost(values, std::abs(own - other));
      totals[own] += std::max(log, least);
    }
  }

  const MessageGraph* graph_;
  CaseRow unaries_;
  CaseRow messages_;
  CaseRow beliefs_;
  double* cavities_;
  double* fresh_;
  double* totals_;
  std::span<double> outlooks_;  // for each edge, and then each factor's so far
  std::int32_t* decided_;       // a state or -1, where each variable's belief begins
  Tally* tallies_;
};

}  // namespace

std::vector<Type> DecodeAssignment::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.states, batch.messages, batch.beliefs, batch.active});
  return {{DType::int64, {batch.active.shape[0], graph()->factors->variable_count()}},
          batch.numbers,
          batch.scratch,
          {DType::int32, {graph()->belief_size + kWordsPerTally * std::ssize(graph()->values)}},
          {DType::float64, {size_of_outlooks(*graph())}}};
}

void DecodeAssignment::evaluate(Views operands, Views results) const {
  const MessageGraph& graph = *this->graph();
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const bool is_active = get<bool>(operands[3], {index});
    const Decoding decoding(graph, operands, results, index);
    if (is_active) decoding.decide_all();
    if (is_active && improves_) decoding.improve();
    for (const std::int32_t place : graph.order)
      put<std::int64_t>(results[0], {index, graph.variables[place]},
                        is_active ? decoding.state_in(place) : 0);
    put<double>(results[1], {index},
                is_active ? log_score(*graph.factors, operands[0], results[0], index) : kImpossible);
  }
}

}  // namespace plait::ops
