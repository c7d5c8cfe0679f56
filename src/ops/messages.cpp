// The ops that pass messages. Those that read off the answers are in message_answers.cpp and
// message_decoding.cpp.
#include "ops/messages.hpp"

#include "base/fail.hpp"

namespace plait::ops {
namespace {

constexpr std::int32_t kBlock = MessageGraph::kBlock;
constexpr double kInfinity = -kImpossible;

void put_row(const CaseRow& values, std::int32_t first, std::int32_t row, double log, Domain domain) {
  values.set(first + row * kBlock, domain == Domain::odds ? std::exp(log) : log);
}

/// A belief's change, as kWeightOfRise defines it. It takes a logarithm for each state, the largest of which
/// is zero.
template <class Old, class New>
double change_between(std::int32_t states, const Old& old, const New& fresh, double epsilon, Domain domain) {
  double old_total = 0;
  double total = 0;
  for (std::int32_t state = 0; state < states; ++state) {
    old_total += std::exp(old(state));
    total += std::exp(fresh(state));
  }
  double distance = 0;
  double rise = 0;
  for (std::int32_t state = 0; state < states; ++state) {
    distance += std::abs(std::exp(fresh(state)) / total - std::exp(old(state)) / old_total);
    if (fresh(state) == kImpossible) continue;
    const double ripple = domain == Domain::logs ? kShareOfDepth * (-fresh(state) - kDepthOfCertainty) : 0;
    rise = std::max(
        rise, std::min(fresh(state) * (1 + kRoundingErrors * epsilon), fresh(state) - ripple) - old(state));
  }
  return std::max(distance, kWeightOfRise * std::min(rise, 1.0));
}

/// The rows of what the variable in `slot` tells `factor`.
auto cavity_rows(const MessageGraph& graph, const CaseRow& messages, const CaseRow& beliefs,
                 const MessageGraph::Slot& slot, std::int32_t factor, Domain domain) {
  return [belief = rows_at(beliefs, graph.sources[slot.sources + factor], domain),
          message = rows_at(messages, slot.message(factor), domain)](std::int32_t row) {
    return cavity_of(belief(row), message(row));
  };
}

/// Works out one factor's messages in `scratch`, and calls `put(slot, row, logarithm)` with each row.
template <class Cavity, class Put>
void for_each_message_row(const MessageGraph& graph, const MessageGraph::Group& group, std::int32_t factor,
                          Semiring semiring, double* scratch, const Cavity& cavity, const Put& put) {
  for (double* logs = scratch; const MessageGraph::Slot& slot : graph.slots_of(group)) {
    unpack(slot.states, cavity(slot), logs);
    logs += slot.states;
  }
  double* const fresh = scratch + graph.most_states;
  factor_messages(graph, group, factor, semiring, scratch, fresh);
  for (const double* logs = fresh; const MessageGraph::Slot& slot : graph.slots_of(group)) {
    pack(
        slot.states, [&](std::int32_t state) { return logs[state]; },
        [&](std::int32_t row, double log) { put(slot, row, log); });
    logs += slot.states;
  }
}

}  // namespace

MessageOp::Batch MessageOp::batch_of(Types operands) const {
  const auto& [dtype, shape] = leading_batch(name(), operands);
  return {.states = {dtype, {shape[0], graph_->factors->state_count()}},
          .messages = {dtype, {shape[0], graph_->message_size}},
          .beliefs = {dtype, {shape[0], graph_->belief_size}},
          .active = {DType::boolean, {shape[0]}},
          .numbers = {DType::float64, {shape[0]}},
          .scratch = {DType::float64, {3 * std::int64_t{graph_->most_states}}}};
}

std::vector<Type> PackUnaries::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.states});
  return {batch.beliefs};
}

void PackUnaries::evaluate(Views operands, Views results) const {
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const CaseRow packed(results[0], index);
    pack_unaries(*graph(), graph()->blocks, CaseRow(operands[0], index), results[0].dtype,
                 [&](std::int32_t at, double log) { packed.set(at, log); });
  }
}

std::vector<Type> SendMessages::infer(Types operands) const {
  Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.messages, batch.beliefs, batch.active});
  if (graph()->layer_ends.size() <= 1) batch.beliefs.shape[1] = 0;
  return {batch.messages, batch.beliefs, batch.scratch};
}

void SendMessages::evaluate(Views operands, Views results) const {
  const MessageGraph& graph = *this->graph();
  const OddsRange range(graph, results[0].dtype);
  const bool is_layered = graph.layer_ends.size() > 1;
  carry_over(operands[0], results[0]);
  if (is_layered) copy(operands[1], results[1]);

  const auto send = [&](const CaseRow& messages, const CaseRow& beliefs, const MessageGraph::Group& group,
                        std::int32_t factor, bool updates_beliefs) {
    const auto is_out_of_range = [&](const MessageGraph::Slot& slot) {
      return std::abs(rows_at(beliefs, graph.sources[slot.sources + factor], domain_)(0)) > range.belief;
    };
    if (domain_ == Domain::odds && std::ranges::any_of(graph.slots_of(group), is_out_of_range)) return;
    const auto cavity = [&](const MessageGraph::Slot& slot) {
      return cavity_rows(graph, messages, beliefs, slot, factor, domain_);
    };
    const auto put = [&](const MessageGraph::Slot& slot, std::int32_t row, double log) {
      if (damping_ > 0)
        log = damping_ * rows_at(messages, slot.message(factor), domain_)(row) + (1 - damping_) * log;
      log = saturate(log, results[0].dtype);
      if (updates_beliefs)
        put_row(beliefs, graph.sources[slot.sources + factor], row, cavity(slot)(row) + log, domain_);
      put_row(messages, slot.message(factor), row, log, domain_);
    };
    for_each_message_row(graph, group, factor, semiring_, scratch_in<double>(results[2]), cavity, put);
  };

  const std::int32_t last_layer = is_layered ? graph.layer_ends.end()[-2] : 0;
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    if (!get<bool>(operands[2], {index})) continue;
    const CaseRow messages(results[0], index);
    const CaseRow beliefs(is_layered ? results[1] : operands[1], index);
    for (std::int32_t number = 0; const MessageGraph::Group& group : graph.groups) {
      for (std::int32_t factor = 0; factor < group.count; ++factor)
        send(messages, beliefs, group, factor, number < last_layer);
      ++number;
    }
  }
}

std::vector<Type> SweepTree::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.beliefs});
  return {batch.messages, batch.beliefs, batch.scratch};
}

void SweepTree::evaluate(Views operands, Views results) const {
  const MessageGraph& graph = *this->graph();
  copy(operands[0], results[1]);
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const CaseRow messages(results[0], index);
    const CaseRow beliefs(results[1], index);
    for (std::int32_t i = 0; i < graph.message_size; ++i) messages.set(i, 0);
    for (std::int64_t turn = 0; turn < turn_count(); ++turn) {
      const std::int32_t factor = branch_at(turn).factor;
      const auto cavity = [&](const MessageGraph::Slot& slot) {
        return cavity_rows(graph, messages, beliefs, slot, factor, Domain::logs);
      };
      const auto put = [&](const MessageGraph::Slot& slot, std::int32_t row, double log) {
        if (!sends_to(turn, slot)) return;
        log = saturate(log, results[0].dtype);
        put_row(beliefs, graph.sources[slot.sources + factor], row, cavity(slot)(row) + log, Domain::logs);
        put_row(messages, slot.message(factor), row, log, Domain::logs);
      };
      for_each_message_row(graph, graph.groups[parent_at(turn).group], factor, semiring_,
                           scratch_in<double>(results[2]), cavity, put);
    }
  }
}

std::vector<Type> UpdateBeliefs::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.beliefs, batch.messages, batch.beliefs, batch.numbers, batch.active});
  return {batch.beliefs, batch.numbers};
}

void UpdateBeliefs::evaluate(Views operands, Views results) const {
  const MessageGraph& graph = *this->graph();
  const OddsRange range(graph, results[0].dtype);
  const double epsilon = results[0].dtype == DType::float32 ? std::numeric_limits<float>::epsilon()
                                                            : std::numeric_limits<double>::epsilon();
  carry_over(operands[2], results[0]);
  carry_over(operands[3], results[1]);

  const auto update = [&](std::int64_t index, const MessageGraph::VariableBlock& block, std::int32_t lane) {
    const CaseRow messages(operands[1], index);
    const CaseRow beliefs(results[0], index);
    bool is_sound = true;
    const auto total = [&](std::int32_t row) {
      double sum = rows_at(CaseRow(operands[0], index), block.beliefs + lane, domain_)(row);
      for (std::int32_t edge = 0; edge < block.degree; ++edge) {
        const double message =
            rows_at(messages, graph.edges[block.edges + edge * kBlock + lane], domain_)(row);
        is_sound = is_sound && (domain_ == Domain::logs || std::abs(message) <= range.message);
        sum += message;
      }
      is_sound = is_sound && (domain_ == Domain::logs || std::abs(sum) <= range.belief);
      return sum;
    };
    const bool is_binary = block.states == 2;
    double peak = is_binary ? 0 : kImpossible;
    for (std::int32_t row = 0; !is_binary && row < block.states; ++row) peak = std::max(peak, total(row));
    const auto fresh = [&](std::int32_t row) { return total(row) - peak; };
    const auto by_state = [&](const auto& rows) {
      return [=](std::int32_t state) {
        return is_binary ? std::min(state == 1 ? rows(0) : -rows(0), 0.0) : rows(state);
      };
    };
    const auto old = rows_at(beliefs, block.beliefs + lane, domain_);
    const double change =
        measures_ ? change_between(block.states, by_state(old), by_state(fresh), epsilon, domain_) : 0;
    for (std::int32_t row = 0; row < MessageGraph::rows_of(block.states); ++row) {
      const double value = fresh(row);
      is_sound = is_sound && !std::isnan(value);
      put_row(beliefs, block.beliefs + lane, row, value, domain_);
    }
    return is_sound ? change : kInfinity;
  };

  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    if (!get<bool>(operands[4], {index})) continue;
    double change = 0;
    for (const MessageGraph::VariableBlock& block : graph.blocks) {
      for (std::int32_t lane = 0; lane < kBlock; ++lane)
        change = std::max(change, update(index, block, lane));
    }
    put<double>(results[1], {index}, change);
  }
}

std::vector<Type> ChangeDomain::infer(Types operands) const {
  const Type& values = leading_batch(name(), operands);
  expect_types(name(), operands, {values, {DType::boolean, {values.shape[0]}}});
  return {values};
}

void ChangeDomain::evaluate(Views operands, Views results) const {
  carry_over(operands[0], results[0]);
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    if (!get<bool>(operands[1], {index})) continue;
    const CaseRow values(results[0], index);
    for (std::int64_t i = 0; i < results[0].layout->shape[1]; ++i)
      values.set(i, into_ == Domain::odds ? std::exp(values[i]) : std::log(values[i]));
  }
}

}  // namespace plait::ops
