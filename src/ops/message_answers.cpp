// From the messages and beliefs that belief propagation ends with to what the user asked for.
#include "ops/messages.hpp"

namespace plait::ops {
namespace {

using VariableBlock = MessageGraph::VariableBlock;
using Group = MessageGraph::Group;
using Slot = MessageGraph::Slot;

double log_total(const double* logs, std::int32_t count) {
  double total = kImpossible;
  for (std::int32_t i = 0; i < count; ++i) total = combine(Semiring::sum, total, logs[i]);
  return total;
}

/// One case of the operands that BetheLogZ and DecodeAssignment share, with their scratch.
class Case {
 public:
  Case(const MessageGraph& graph, Views operands, std::int64_t index, double* scratch)
      : graph_(&graph),
        unaries_(operands[0], index),
        messages_(operands[1], index),
        beliefs_(operands[2], index),
        cavities_(scratch),
        fresh_(cavities_ + graph.most_states),
        totals_(fresh_ + graph.most_states) {}

  /// Bethe's estimate, in the form that holds for messages of any scale, and is stationary where they have
  /// converged.
  double bethe_log_z() const {
    double log_z = graph_->constant;
    for (std::int32_t place = 0; place < std::ssize(graph_->variables); ++place) {
      if (graph_->variables[place] >= 0) log_z += term_of_variable(place);
    }
    for (const Group& group : graph_->groups) {
      for (std::int32_t factor = 0; factor < group.count; ++factor) {
        load_cavities(group, factor);
        factor_messages(*graph_, group, factor, Semiring::sum, cavities_, fresh_);
        const std::int32_t states = graph_->slots[group.first_slot].states;
        for (std::int32_t state = 0; state < states; ++state) fresh_[state] += cavities_[state];
        log_z += log_total(fresh_, states);
      }
    }
    return log_z;
  }

  /// `decided` holds a state, or -1, where each variable's belief begins.
  std::int32_t best_state(std::int32_t place, const std::int32_t* decided) const {
    add_up(place, [&](std::int32_t edge, std::int32_t states) {
      return is_foreign(edge) ? stored_message(edge, states) : message_given(edge, decided);
    });
    const VariableBlock& block = graph_->blocks[place / MessageGraph::kBlock];
    const double* best = std::max_element(totals_, totals_ + block.states);
    if (*best > kImpossible) return static_cast<std::int32_t>(best - totals_);
    // Earlier choices have left it no state, so it keeps to its own belief.
    unpack(block.states, rows_at(beliefs_, block.beliefs + place % MessageGraph::kBlock), totals_);
    return static_cast<std::int32_t>(std::max_element(totals_, totals_ + block.states) - totals_);
  }

 private:
  bool is_foreign(std::int32_t edge) const { return edge >= graph_->first_foreign; }

  /// A foreign message has lost its scale. So each rank that has the variable counts that of its own
  /// messages, and an equal share of what comes of joining them all.
  double term_of_variable(std::int32_t place) const {
    const std::int32_t states = graph_->blocks[place / MessageGraph::kBlock].states;
    int sharers = 1;
    add_up(place, [&](std::int32_t edge, std::int32_t /*states*/) {
      sharers += is_foreign(edge) ? 1 : 0;
      return is_foreign(edge) ? nullptr : stored_message(edge, states);
    });
    const double own = log_total(totals_, states);
    if (sharers == 1) return own;
    double scales = own;
    add_up(place, [&](std::int32_t edge, std::int32_t /*states*/) {
      const double* message = stored_message(edge, states);
      scales += is_foreign(edge) ? log_total(message, states) : 0;
      return message;
    });
    return own + (log_total(totals_, states) - scales) / sharers;
  }

  /// Leaves in `totals_` a variable's unaries plus what `message(edge, states)` points to, if anything, for
  /// each edge.
  template <class Message>
  void add_up(std::int32_t place, const Message& message) const {
    const VariableBlock& block = graph_->blocks[place / MessageGraph::kBlock];
    const std::int32_t first = graph_->factors->first_state(graph_->variables[place]);
    for (std::int32_t state = 0; state < block.states; ++state)
      totals_[state] = unaries_[first + state] + (graph_->priors.empty() ? 0 : graph_->priors[first + state]);
    for (std::int32_t i = 0; i < block.degree; ++i) {
      const std::int32_t edge = graph_->edge_of(place, i);
      if (edge < MessageGraph::kBlock) continue;
      const double* logs = message(edge, block.states);
      for (std::int32_t state = 0; logs != nullptr && state < block.states; ++state)
        totals_[state] += logs[state];
    }
  }

  const double* stored_message(std::int32_t edge, std::int32_t states) const {
    unpack(states, rows_at(messages_, edge), fresh_);
    return fresh_;
  }

  /// Computes a factor's cavities from normalised beliefs.
  void load_cavities(const Group& group, std::int32_t factor) const {
    for (double* logs = cavities_; const Slot& slot : graph_->slots_of(group)) {
      unpack(slot.states, rows_at(beliefs_, graph_->sources[slot.sources + factor]), logs);
      const double total = log_total(logs, slot.states);
      const double* message = stored_message(slot.message(factor), slot.states);
      for (std::int32_t state = 0; state < slot.states; ++state)
        logs[state] = cavity_of(logs[state] - total, message[state]);
      logs += slot.states;
    }
  }

  const double* message_given(std::int32_t edge, const std::int32_t* decided) const {
    const Slot& own = graph_->slot_of(edge);
    const std::int32_t factor = own.factor_of(edge);
    const Group& group = graph_->groups[own.group];
    const std::span<const Slot> slots = graph_->slots_of(group);
    const auto state_of = [&](const Slot& slot) { return decided[graph_->sources[slot.sources + factor]]; };
    const auto count = std::ranges::count_if(slots, [&](const Slot& slot) { return state_of(slot) >= 0; });
    if (count == 0) return stored_message(edge, own.states);
    if (count + 1 == group.arity) {
      for (std::int32_t state = 0; state < own.states; ++state) {
        fresh_[state] = log_weight(
            group.kind, graph_->values_of(group, factor), slots.size(),
            [&](std::size_t i) { return slots[i].states; },
            [&](std::size_t i) { return &slots[i] == &own ? state : state_of(slots[i]); });
      }
      return fresh_;
    }
    std::int32_t first = 0;
    std::int32_t own_first = 0;
    for (const Slot& slot : slots) {
      if (&slot == &own) own_first = first;
      const auto belief = rows_at(beliefs_, graph_->sources[slot.sources + factor]);
      const auto message = rows_at(messages_, slot.message(factor));
      unpack(
          slot.states, [&](std::int32_t row) { return cavity_of(belief(row), message(row)); },
          cavities_ + first);
      if (state_of(slot) >= 0) {
        std::fill_n(cavities_ + first, slot.states, kImpossible);
        cavities_[first + state_of(slot)] = 0;
      }
      first += slot.states;
    }
    factor_messages(*graph_, group, factor, Semiring::max, cavities_, fresh_);
    return fresh_ + own_first;
  }

  const MessageGraph* graph_;
  CaseRow unaries_;
  CaseRow messages_;
  CaseRow beliefs_;
  double* cavities_;
  double* fresh_;
  double* totals_;
};

}  // namespace

std::vector<Type> Marginals::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.beliefs, batch.active});
  return {batch.states};
}

void Marginals::evaluate(Views operands, Views results) const {
  const MessageGraph& graph = *this->graph();
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const bool is_active = get<bool>(operands[1], {index});
    const CaseRow marginals(results[0], index);
    for (std::int32_t place = 0; place < std::ssize(graph.variables); ++place) {
      if (graph.variables[place] < 0) continue;
      const VariableBlock& block = graph.blocks[place / MessageGraph::kBlock];
      const auto rows = rows_at(CaseRow(operands[0], index), block.beliefs + place % MessageGraph::kBlock);
      const auto weight = [&](std::int32_t state) {
        return std::exp(block.states == 2 ? std::min(state == 1 ? rows(0) : -rows(0), 0.0) : rows(state));
      };
      double total = 0;
      for (std::int32_t state = 0; state < block.states; ++state) total += weight(state);
      const std::int32_t first = graph.factors->first_state(graph.variables[place]);
      for (std::int32_t state = 0; state < block.states; ++state)
        marginals.set(first + state, is_active ? weight(state) / total : 0);
    }
  }
}

std::vector<Type> BetheLogZ::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.states, batch.messages, batch.beliefs, batch.active});
  return {batch.numbers, batch.scratch};
}

void BetheLogZ::evaluate(Views operands, Views results) const {
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const Case one(*graph(), operands, index, scratch_in<double>(results[1]));
    put<double>(results[0], {index}, get<bool>(operands[3], {index}) ? one.bethe_log_z() : kImpossible);
  }
}

std::vector<Type> DecodeAssignment::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.states, batch.messages, batch.beliefs, batch.active});
  return {{DType::int64, {batch.active.shape[0], graph()->factors->variable_count()}},
          batch.numbers,
          batch.scratch,
          {DType::int32, {graph()->belief_size}}};
}

void DecodeAssignment::evaluate(Views operands, Views results) const {
  const MessageGraph& graph = *this->graph();
  const FactorList& factors = *graph.factors;
  auto* const decided = scratch_in<std::int32_t>(results[3]);
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const bool is_active = get<bool>(operands[3], {index});
    const Case one(graph, operands, index, scratch_in<double>(results[2]));
    std::fill_n(decided, graph.belief_size, -1);
    for (const std::int32_t place : graph.order) {
      const std::int32_t state = is_active ? one.best_state(place, decided) : 0;
      decided[graph.blocks[place / MessageGraph::kBlock].beliefs + place % MessageGraph::kBlock] = state;
      put<std::int64_t>(results[0], {index, graph.variables[place]}, state);
    }

    const auto state_of = [&](std::int32_t variable) {
      return get<std::int64_t>(results[0], {index, variable});
    };
    const CaseRow unaries(operands[0], index);
    double score = 0;
    for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable)
      score += unaries[factors.first_state(variable) + state_of(variable)];
    factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      score += factors.log_weight(factor, state_of);
    });
    put<double>(results[1], {index}, is_active ? score : kImpossible);
  }
}

}  // namespace plait::ops
