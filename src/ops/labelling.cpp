#include "ops/labelling.hpp"

#include "ops/assignments.hpp"
#include "ops/message_graph.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

using Link = PairGraph::Link;

/// One case of the operands that ReweightMessages and ChooseLabels share.
class LabellingCase {
 public:
  LabellingCase(const PairGraph& graph, Views operands, const HostView& messages, std::int64_t index,
                double* scratch)
      : graph_(&graph),
        unaries_(operands[0], index),
        values_(operands[1], 0),
        messages_(messages, index),
        totals_(scratch),
        fresh_(scratch + graph.most_width) {}

  /// Returns the node's part of the bound. Each message is lowered until its largest entry is zero, and the
  /// bound takes that drop, and the peak of the share of the belief that is not sent.
  double send(std::int32_t node, bool is_forward) const {
    const std::span<const Link> earlier = graph_->earlier_links(node);
    const std::span<const Link> later = graph_->later_links(node);
    const std::span<double> belief = start_with_unaries(node);
    for (const Link& link : std::span(earlier.data(), earlier.size() + later.size())) {
      for (std::int32_t state = 0; double& log : belief) log += messages_[link.message + state++];
    }
    const double share = share_of_belief(std::max(std::ssize(earlier), std::ssize(later)));
    const std::span<const Link> targets = is_forward ? later : earlier;
    const double kept = 1 - share * static_cast<double>(targets.size());
    double bound = kept > 0 ? kept * std::ranges::max(belief) : 0;
    for (const Link& link : targets) {
      const std::span<double> fresh(fresh_, graph_->nodes[link.other].states);
      std::ranges::fill(fresh, kImpossible);
      for (std::int32_t from = 0; from < std::ssize(belief); ++from) {
        if (belief[from] == kImpossible) continue;
        const double cavity = share * belief[from] - messages_[link.message + from];
        for (std::int32_t to = 0; to < std::ssize(fresh); ++to)
          fresh[to] = std::max(fresh[to], cavity + weight(link, from, to));
      }
      const double peak = std::ranges::max(fresh);
      for (std::int32_t to = 0; const double log : fresh)
        messages_.set(link.message + to++, peak > kImpossible ? log - peak : log);
      bound += peak;
    }
    return bound;
  }

  /// Returns the node's best label, and adds to `score` its unary and its factors with earlier nodes.
  template <class Labels>
  std::int32_t choose(std::int32_t node, const Labels& label_of, ChooseLabels::Given given,
                      double temperature, double& score) const {
    const std::span<double> totals = start_with_unaries(node);
    const auto add = [&](const Link& link, bool takes_message) {
      for (std::int32_t state = 0; state < std::ssize(totals); ++state) {
        totals[state] += penalised(
            takes_message ? messages_[link.message + state] : weight(link, state, label_of(link.other)),
            graph_->dtype);
      }
    };
    for (const Link& link : graph_->earlier_links(node)) add(link, false);
    std::ranges::copy(totals, fresh_);
    for (const Link& link : graph_->later_links(node)) add(link, given == ChooseLabels::Given::messages);
    for (std::int32_t at = PairGraph::noise_for(node, temperature); double& total : totals)
      total += temperature * values_[at++];
    auto best = static_cast<std::int32_t>(std::ranges::max_element(totals) - totals.begin());
    if (given == ChooseLabels::Given::labels && totals[label_of(node)] == totals[best]) best = label_of(node);
    score += fresh_[best];
    return best;
  }

 private:
  std::span<double> start_with_unaries(std::int32_t node) const {
    const PairGraph::Node& own = graph_->nodes[node];
    for (std::int32_t state = 0; state < own.states; ++state) totals_[state] = unaries_[own.unaries + state];
    return {totals_, totals_ + own.states};
  }

  double weight(const Link& link, std::int32_t own, std::int32_t other) const {
    if (link.incoming >= 0)
      return values_[link.outgoing + own * graph_->width(graph_->nodes[link.other].states) + other];
    if (own == other) return values_[link.outgoing + PairGraph::kSame];
    return std::max(values_[link.outgoing + PairGraph::kStep] * std::abs(own - other),
                    values_[link.outgoing + PairGraph::kCap]);
  }

  const PairGraph* graph_;
  CaseRow unaries_;
  CaseRow values_;
  CaseRow messages_;
  double* totals_;
  double* fresh_;
};

}  // namespace

ir::Fields PairGraph::fields() const {
  return {{"factors", fields_of(*factors)},
          {"dtype", dtype},
          {"lanes", lanes},
          {"nodes", bytes_table(nodes)},
          {"links", bytes_table(links)},
          {"variables", bytes_table(variables)},
          {"tiles", bytes_table(tiles)},
          {"stages", bytes_table(stages)}};  // the rest follows from these
}

LabellingOp::Batch LabellingOp::batch_of(Types operands) const {
  const auto& [dtype, shape] = leading_batch(name(), operands);
  return {.states = {dtype, {shape[0], graph_->factors->state_count()}},
          .unaries = {graph_->dtype, {shape[0], graph_->unary_size}},
          .values = {graph_->dtype, {1, graph_->value_size}},
          .messages = {graph_->dtype, {shape[0], graph_->message_size}},
          .labels = {DType::int32, {shape[0], graph_->node_count()}},
          .flags = {DType::boolean, {shape[0]}},
          .numbers = {DType::float64, {shape[0]}},
          .scratch = {DType::float64, {2 * std::int64_t{graph_->most_width}}}};
}

std::vector<Type> PackLabelUnaries::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.states});
  return {batch.unaries, batch.numbers};
}

void PackLabelUnaries::evaluate(Views operands, Views results) const {
  const PairGraph& graph = *this->graph();
  const double slack = rounding_slack(operands[0].dtype);
  const double least = -largest_message(graph.dtype);
  const double* priors = graph.priors.empty() ? nullptr : graph.priors.data();
  const RoundingUp rounding;
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const CaseRow unaries(operands[0], index);
    const CaseRow packed(results[0], index);
    double offset = graph.constant;
    for (std::int32_t node = 0; node < graph.node_count(); ++node) {
      const PairGraph::Node own = graph.nodes[node];
      const std::int32_t first = graph.factors->first_state(graph.variables[node]);
      const auto log = [&](std::int32_t state) {
        const double given = unaries[first + state];
        return std::max(given * (1 + slack), given * (1 - slack)) + (priors ? priors[first + state] : 0);
      };
      double peak = kImpossible;
      bool is_valid = true;
      for (std::int32_t state = 0; state < own.states; ++state) {
        peak = std::max(peak, log(state));
        is_valid &= log(state) < -kImpossible;
      }
      const std::int32_t possible = is_valid && peak > kImpossible ? own.states : 0;
      for (std::int32_t state = 0; state < possible; ++state) {
        const double lowered = log(state) - peak;
        packed.set(own.unaries + state, lowered > kImpossible ? std::max(lowered, least) : kImpossible);
      }
      for (std::int32_t state = possible; state < graph.width(own.states); ++state)
        packed.set(own.unaries + state, kImpossible);
      offset += is_valid ? peak : kImpossible;
    }
    put<double>(results[1], {index}, offset);
  }
}

std::vector<Type> ReweightMessages::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.unaries, batch.values, batch.messages, batch.flags});
  return {batch.messages, batch.numbers, batch.scratch};
}

void ReweightMessages::evaluate(Views operands, Views results) const {
  const std::int32_t count = graph()->node_count();
  carry_over(operands[2], results[0]);
  const RoundingUp rounding;
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    double bound = -kImpossible;
    if (get<bool>(operands[3], {index})) {
      const LabellingCase one(*graph(), operands, results[0], index, scratch_in<double>(results[2]));
      for (std::int32_t node = 0; node < count; ++node) one.send(node, true);
      bound = 0;
      for (std::int32_t node = count - 1; node >= 0; --node) bound += one.send(node, false);
    }
    put<double>(results[1], {index}, bound);
  }
}

std::vector<Type> ChooseLabels::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands,
               {batch.unaries, batch.values, batch.messages, batch.flags, batch.labels, batch.numbers});
  return {batch.labels, batch.numbers, batch.numbers, batch.scratch};
}

void ChooseLabels::evaluate(Views operands, Views results) const {
  carry_over(operands[4], results[0]);
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const bool is_active = get<bool>(operands[3], {index});
    const LabellingCase one(*graph(), operands, operands[2], index, scratch_in<double>(results[3]));
    const auto label_of = [&](std::int32_t node) { return get<std::int32_t>(results[0], {index, node}); };
    double score = is_active ? 0 : kImpossible;
    std::int64_t moves = 0;
    for (std::int32_t node = 0; is_active && node < graph()->node_count(); ++node) {
      const std::int32_t label = one.choose(node, label_of, given_, get<double>(operands[5], {index}), score);
      moves += label != label_of(node) ? 1 : 0;
      put<std::int32_t>(results[0], {index, node}, label);
    }
    put<double>(results[1], {index}, score);
    put<double>(results[2], {index}, moves);
  }
}

std::vector<Type> ReadLabels::infer(Types operands) const {
  const Batch batch = batch_of(operands);
  expect_types(name(), operands, {batch.states, batch.labels});
  return {{DType::int64, batch.labels.shape}, batch.numbers};
}

void ReadLabels::evaluate(Views operands, Views results) const {
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    for (std::int32_t node = 0; const std::int32_t variable : graph()->variables)
      put<std::int64_t>(results[0], {index, variable}, get<std::int32_t>(operands[1], {index, node++}));
    put<double>(results[1], {index}, log_score(*graph()->factors, operands[0], results[0], index));
  }
}

}  // namespace plait::ops
