#include "ops/message_graph.hpp"

#include <atomic>
#include <bit>

#include "ops/tables.hpp"

namespace plait::ops {
namespace {

using Slots = std::span<const MessageGraph::Slot>;

void table_messages(Slots slots, const double* table, Semiring semiring, const double* cavities,
                    double* messages) {
  // Each variable at least doubles a table.
  constexpr std::size_t kMostArity = 31;
  std::array<std::int32_t, kMostArity + 1> first{};
  for (std::size_t slot = 0; slot < slots.size(); ++slot) first[slot + 1] = first[slot] + slots[slot].states;
  std::fill_n(messages, first[slots.size()], kImpossible);

  std::array<std::int32_t, kMostArity + 1> at = first;
  std::array<double, kMostArity + 1> after{};
  for (const double* entry = table;; ++entry) {
    for (std::size_t slot = slots.size() - 1; slot > 0; --slot)
      after[slot - 1] = after[slot] + cavities[at[slot]];
    double before = *entry;
    for (std::size_t slot = 0; slot < slots.size(); ++slot) {
      messages[at[slot]] = combine(semiring, messages[at[slot]], before + after[slot]);
      before += cavities[at[slot]];
    }
    auto slot = std::ssize(slots) - 1;
    for (; slot >= 0 && ++at[slot] == first[slot + 1]; --slot) at[slot] = first[slot];
    if (slot < 0) return;
  }
}

/// Clauses and parity checks carry one bit from variable to variable: `next(slot, bit, state)`, which must
/// end as `goal`.
template <class Next>
void chain_messages(std::int32_t arity, const Next& next, int goal, Semiring semiring, const double* cavities,
                    double* messages) {
  using Pair = std::array<double, 2>;
  // For each bit, the weight of reaching the goal. It waits in the place of the slot's message.
  Pair ahead{kImpossible, kImpossible};
  ahead[goal] = 0;
  for (std::int64_t slot = arity - 1; slot >= 0; --slot) {
    std::ranges::copy(ahead, messages + 2 * slot);
    const auto through = [&](int bit, int state) {
      return cavities[2 * slot + state] + messages[2 * slot + next(slot, bit, state)];
    };
    for (const int bit : {0, 1}) ahead[bit] = combine(semiring, through(bit, 0), through(bit, 1));
  }
  Pair behind{0, kImpossible};
  for (std::int64_t slot = 0; slot < arity; ++slot) {
    ahead = {messages[2 * slot], messages[2 * slot + 1]};
    Pair passed{kImpossible, kImpossible};
    for (const int state : {0, 1}) {
      messages[2 * slot + state] =
          combine(semiring, behind[0] + ahead[next(slot, 0, state)], behind[1] + ahead[next(slot, 1, state)]);
      for (const int bit : {0, 1}) {
        double& weight = passed[next(slot, bit, state)];
        weight = combine(semiring, weight, behind[bit] + cavities[2 * slot + state]);
      }
    }
    behind = passed;
  }
}

void distance_message(std::int32_t states, const double* values, Semiring semiring, const double* cavity,
                      double* message) {
  for (std::int32_t to = 0; to < states; ++to) {
    message[to] = cavity[to];
    for (std::int32_t from = 0; from < states; ++from) {
      if (from != to)
        message[to] =
            combine(semiring, message[to], cavity[from] - distance_cost(values, std::abs(from - to)));
    }
  }
}

}  // namespace

ir::Fields fields_of(const FactorList& list) {
  std::vector<std::int32_t> states(list.variable_count());
  for (std::int32_t variable = 0; variable < list.variable_count(); ++variable)
    states[variable] = list.states(variable);
  std::vector<std::int64_t> factors;
  list.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    factors.insert(factors.end(), {static_cast<std::int64_t>(factor.kind),
                                   factor.values - list.values().data(), std::ssize(factor.scope)});
    factors.insert(factors.end(), factor.scope.begin(), factor.scope.end());
  });
  return {{"states", Array::from({std::ssize(states)}, states)},
          {"factors", Array::from({std::ssize(factors)}, factors)},
          {"values", bytes_table(list.values())}};
}

ir::Fields MessageGraph::fields() const {
  const auto group_row = [](const Group& group) {
    return std::array<std::int64_t, 8>{static_cast<std::int64_t>(group.kind),
                                       group.first_slot,
                                       group.arity,
                                       group.count,
                                       group.values,
                                       group.states,
                                       group.reach,
                                       std::bit_cast<std::int64_t>(group.span)};
  };
  return {{"factors", fields_of(*factors)},  {"groups", integer_table(groups, group_row)},
          {"blocks", bytes_table(blocks)},   {"variables", bytes_table(variables)},
          {"edges", bytes_table(edges)},     {"priors", bytes_table(priors)},
          {"slots", bytes_table(slots)},     {"layer_ends", bytes_table(layer_ends)},
          {"sources", bytes_table(sources)}, {"values", bytes_table(values)},
          {"order", bytes_table(order)},     {"constant", constant},
          {"belief_size", belief_size},      {"message_size", message_size},
          {"first_foreign", first_foreign},  {"most_degree", most_degree},
          {"most_states", most_states}};
}

std::uint64_t MessageGraph::next_id() {
  static std::atomic<std::uint64_t> count;
  return count++;
}

OddsRange::OddsRange(const MessageGraph& graph, DType dtype) {
  // A new message is at most a belief over a message, times a table's span. A belief is a product of messages
  // and a unary, and its change involves its square.
  const double usable = 0.9 * std::log(dtype == DType::float32 ? std::numeric_limits<float>::max()
                                                               : std::numeric_limits<double>::max());
  message = usable / std::max(4, graph.most_degree + 1);
  belief = usable / 2;
  span = usable / 4;
}

std::array<double, 4> binary_pair_table(FactorKind kind, const double* values) {
  std::array<double, 4> table{};
  for (int entry = 0; entry < 4; ++entry) {
    table[entry] = log_weight(
        kind, values, 2, [](std::size_t /*slot*/) { return 2; },
        [&](std::size_t slot) { return slot == 0 ? entry / 2 : entry % 2; });
  }
  return table;
}

void factor_messages(const MessageGraph& graph, const MessageGraph::Group& group, std::int32_t factor,
                     Semiring semiring, const double* cavities, double* messages) {
  const double* values = graph.values_of(group, factor);
  switch (group.kind) {
    case FactorKind::table:
      return table_messages(graph.slots_of(group), values, semiring, cavities, messages);
    case FactorKind::clause: {
      const auto next = [&](std::int64_t slot, int bit, int state) {
        return state == values[slot] ? 1 : bit;
      };
      return chain_messages(group.arity, next, 1, semiring, cavities, messages);
    }
    case FactorKind::parity: {
      const auto next = [](std::int64_t /*slot*/, int bit, int state) { return bit ^ state; };
      return chain_messages(group.arity, next, static_cast<int>(values[0]), semiring, cavities, messages);
    }
    case FactorKind::distance: {
      const std::int32_t states = group.states / 2;
      distance_message(states, values, semiring, cavities + states, messages);
      return distance_message(states, values, semiring, cavities, messages + states);
    }
  }
}

}  // namespace plait::ops
