// From the messages and beliefs that belief propagation ends with to marginals and log Z.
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

/// One case of the operands of BetheLogZ, with its scratch.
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
        load_cavities(*graph_, group, factor, messages_, beliefs_, cavities_);
        factor_messages(*graph_, group, factor, Semiring::sum, cavities_, fresh_);
        const std::int32_t states = graph_->slots[group.first_slot].states;
        for (std::int32_t state = 0; state < states; ++state) fresh_[state] += cavities_[state];
        double term = log_total(fresh_, states);
        for (const Slot& slot : graph_->slots_of(group)) term -= scale_of_belief(slot, factor);
        log_z += term;
      }
    }
    return log_z;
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

  /// The logarithm of the total weight of the belief in `slot`.
  double scale_of_belief(const Slot& slot, std::int32_t factor) const {
    unpack(slot.states, rows_at(beliefs_, graph_->sources[slot.sources + factor]), totals_);
    return log_total(totals_, slot.states);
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

void load_cavities(const MessageGraph& graph, const Group& group, std::int32_t factor,
                   const CaseRow& messages, const CaseRow& beliefs, double* logs) {
  for (const Slot& slot : graph.slots_of(group)) {
    double* const message = logs + slot.states;
    unpack(slot.states, rows_at(beliefs, graph.sources[slot.sources + factor]), logs);
    unpack(slot.states, rows_at(messages, slot.message(factor)), message);
    std::transform(logs, message, message, logs, cavity_of);
    logs = message;
  }
}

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

}  // namespace plait::ops
