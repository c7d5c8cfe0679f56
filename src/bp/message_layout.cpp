#include "bp/message_layout.hpp"

#include <bit>
#include <map>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "bp/incidence.hpp"

namespace plait::bp {
namespace {

using ops::MessageGraph;
constexpr std::int32_t kBlock = MessageGraph::kBlock;

/// A factor whose variables have used up every colour waits for a last layer, with all others like it. So a
/// variable of high degree does not serialise a sweep.
constexpr std::int32_t kColors = 64;

std::int32_t reach_of(const double* values, std::int32_t states) {
  if (values[0] >= values[1]) return 1;
  const double steps = std::ceil(values[1] / values[0]);
  return steps < states ? static_cast<std::int32_t>(steps) : states;
}

double span_of(std::span<const double> logs) {
  double least = -kImpossible;
  for (const double log : logs) least = log > kImpossible ? std::min(least, log) : least;
  return std::max(0.0, std::ranges::max(logs) - least);
}

class Layouter {
 public:
  Layouter(MessageGraph& graph, Schedule schedule, const Border* border)
      : graph_(&graph),
        factors_(graph.factors.get()),
        linked_(border != nullptr ? border->variables : std::span<const std::int32_t>()),
        degrees_(factors_->variable_count()),
        colors_(schedule == Schedule::colored ? factors_->variable_count() : 0) {}

  void lay_out() {
    for (std::int32_t variable = 0; variable < factors_->variable_count(); ++variable)
      all_have_choices_ = all_have_choices_ && factors_->states(variable) > 1;
    factors_->for_each_factor([&](std::int32_t number, const Factor& factor) { classify(number, factor); });
    for (const std::int32_t variable : linked_) ++degrees_[variable];
    place_variables();
    take_numbers(graph_->message_size, std::int64_t{kBlock} * std::max(graph_->most_states, 1));
    std::int32_t layer = 0;
    for (auto& [key, members] : groups_) {
      if (std::exchange(layer, key.layer) != key.layer)
        graph_->layer_ends.push_back(std::ssize(graph_->groups));
      if (key.states.size() == 2) sort_pairs(members, key.states[0] == 2 && key.states[1] == 2);
      add_group(key, members);
      members = std::vector<std::int32_t>();
    }
    if (!groups_.empty()) graph_->layer_ends.push_back(std::ssize(graph_->groups));
    connect_variables();
  }

  /// Orders the variables breadth first, so that on a tree each variable meets only one factor that earlier
  /// choices bear on.
  void order_for_decoding(std::span<const std::int32_t> settled) {
    const Incidence incidence(*factors_);
    std::vector<bool> is_queued(factors_->variable_count());
    std::vector<bool> is_crossed(factors_->factor_count());
    std::vector<std::int32_t>& order = graph_->order;
    const auto queue = [&](std::int32_t variable) {
      if (!is_queued[variable]) order.push_back(variable);
      is_queued[variable] = true;
    };
    std::ranges::for_each(settled, queue);
    for (std::int32_t next = 0, root = 0; next < factors_->variable_count(); ++next) {
      while (next == std::ssize(order)) queue(root++);
      if (factors_->states(order[next]) == 1) continue;
      for (const std::int32_t number : incidence.of(order[next])) {
        if (!is_crossed[number]) std::ranges::for_each(factors_->factor(number).scope, queue);
        is_crossed[number] = true;
      }
    }
    for (std::int32_t& entry : order) entry = places_[entry];

    graph_->edge_slots.reserve(graph_->edges.size());
    for (const std::int32_t edge : graph_->edges) {
      const bool has_slot = edge >= kBlock && edge < graph_->first_foreign;
      graph_->edge_slots.push_back(has_slot ? &graph_->slot_of(edge) - graph_->slots.data() : 0);
    }
  }

 private:
  struct Key {
    std::int32_t layer;
    FactorKind kind;
    std::int32_t reach;
    std::vector<std::int32_t> states;
    auto operator<=>(const Key&) const = default;
  };

  /// The scope leaves out variables of one state, which make no difference to the layout of a table.
  std::span<const std::int32_t> scope_of(const Factor& factor) {
    if (all_have_choices_) return factor.scope;
    scope_.clear();
    for (const std::int32_t variable : factor.scope) {
      if (factors_->states(variable) > 1) scope_.push_back(variable);
    }
    return scope_;
  }

  void classify(std::int32_t number, const Factor& factor) {
    const std::span<const std::int32_t> scope = scope_of(factor);
    if (scope.empty()) {
      graph_->constant += factors_->log_weight(factor, [](std::int32_t /*variable*/) { return 0; });
    } else if (scope.size() == 1) {
      graph_->priors.resize(factors_->state_count());
      for (std::int32_t state = 0; state < factors_->states(scope[0]); ++state) {
        graph_->priors[factors_->first_state(scope[0]) + state] += factors_->log_weight(
            factor, [&](std::int32_t variable) { return variable == scope[0] ? state : 0; });
      }
    } else {
      key_.layer = color(scope);
      key_.kind = factor.kind;
      key_.reach =
          factor.kind == FactorKind::distance ? reach_of(factor.values, factors_->states(scope[0])) : 0;
      key_.states.clear();
      for (const std::int32_t variable : scope) {
        key_.states.push_back(factors_->states(variable));
        ++degrees_[variable];
      }
      groups_[key_].push_back(number);
    }
  }

  std::int32_t color(std::span<const std::int32_t> scope) {
    if (colors_.empty()) return 0;
    std::uint64_t taken = 0;
    for (const std::int32_t variable : scope) taken |= colors_[variable];
    const int free = std::countr_one(taken);
    for (const std::int32_t variable : scope)
      colors_[variable] |= free < kColors ? std::uint64_t{1} << free : 0;
    return free;
  }

  /// Variables are grouped by their number of states, and by their degree to within a factor of two, which
  /// bounds the padding. Within a group they keep their order, and so their locality.
  void place_variables() {
    std::map<std::tuple<bool, std::int32_t, int>, std::vector<std::int32_t>> classes;
    for (std::int32_t variable = 0; variable < factors_->variable_count(); ++variable) {
      const auto degree = static_cast<std::uint32_t>(std::max(degrees_[variable], 4));
      const bool is_shared = std::ranges::binary_search(linked_, variable);
      classes[{is_shared, factors_->states(variable), std::bit_width(degree - 1)}].push_back(variable);
    }
    places_.resize(factors_->variable_count());
    std::int32_t edge_count = 0;
    for (const auto& [key, members] : classes) {
      const std::int32_t states = std::get<1>(key);
      graph_->most_states = std::max(graph_->most_states, states);
      for (std::size_t first = 0; first < members.size(); first += kBlock) {
        std::int32_t degree = 0;
        for (std::size_t i = first; i < first + kBlock; ++i) {
          if (i < members.size()) {
            places_[members[i]] = static_cast<std::int32_t>(graph_->variables.size());
            degree = std::max(degree, degrees_[members[i]]);
          }
          graph_->variables.push_back(i < members.size() ? members[i] : -1);
        }
        graph_->most_degree = std::max(graph_->most_degree, degree);
        graph_->blocks.push_back(
            {states, take_numbers(graph_->belief_size, std::int64_t{kBlock} * MessageGraph::rows_of(states)),
             degree, take_numbers(edge_count, std::int64_t{kBlock} * degree)});
      }
    }
    graph_->edges.resize(edge_count);
    for (std::int32_t edge = 0; edge < edge_count; ++edge) graph_->edges[edge] = edge % kBlock;
  }

  /// Pairs whose variables lie equally far apart go together and in order, if there are enough of them, so
  /// that vectors of beliefs and messages can be loaded whole. Pairs that share a table stay together too.
  void sort_pairs(std::vector<std::int32_t>& members, bool is_binary) {
    struct Entry {
      std::uint32_t table;
      std::int32_t gap;
      std::int32_t place;
      std::int32_t number;
      auto operator<=>(const Entry&) const = default;
    };
    if (std::ssize(members) <= kBlock) return;
    const auto place_count = static_cast<std::int32_t>(graph_->variables.size());
    gap_counts_.resize(2 * graph_->variables.size());
    std::vector<Entry> entries;
    entries.reserve(members.size());
    for (const std::int32_t number : members) {
      const Factor factor = factors_->factor(number);
      const std::span<const std::int32_t> scope = scope_of(factor);
      const std::int32_t gap = places_[scope[1]] - places_[scope[0]] + place_count;
      if (gap_counts_[gap] < kBlock) ++gap_counts_[gap];
      const bool is_large = factor.kind == FactorKind::table && !is_binary;
      entries.push_back(
          {factor.is_shared && is_large ? values_of(factor) + 1 : 0, gap, places_[scope[0]], number});
    }
    for (Entry& entry : entries) {
      if (gap_counts_[entry.gap] < kBlock) gap_counts_[std::exchange(entry.gap, 0)] = 0;
    }
    for (const Entry& entry : entries) gap_counts_[entry.gap] = 0;
    std::ranges::sort(entries);
    std::ranges::transform(entries, members.begin(), &Entry::number);
  }

  std::uint32_t values_of(const Factor& factor) const {
    return static_cast<std::uint32_t>(factor.values - factors_->values().data());
  }

  void add_group(const Key& key, const std::vector<std::int32_t>& members) {
    const std::int64_t padded = round_up(std::ssize(members), kBlock);
    MessageGraph::Group group{.kind = key.kind,
                              .first_slot = static_cast<std::int32_t>(graph_->slots.size()),
                              .arity = static_cast<std::int32_t>(key.states.size()),
                              .count = static_cast<std::int32_t>(members.size()),
                              .values = static_cast<std::int32_t>(graph_->values.size()),
                              .states = 0,
                              .reach = key.reach,
                              .span = 0};
    std::size_t entries = key.kind == FactorKind::table ? 1 : 0;
    for (const std::int32_t states : key.states) {
      graph_->slots.push_back(
          {states, take_numbers(graph_->message_size, padded * MessageGraph::rows_of(states)),
           take_numbers(source_count_, padded), static_cast<std::int32_t>(graph_->groups.size())});
      group.states += states;
      entries *= states;
    }
    graph_->sources.resize(source_count_);
    for (std::int64_t i = 0; i < padded; ++i) {
      const Factor factor = factors_->factor(members[std::min(i, std::ssize(members) - 1)]);
      if (i == 0 || values_of(factor) != graph_->values.back()) {
        if (MessageGraph::is_binary_pair(group)) {
          group.span = std::max(group.span, span_of(ops::binary_pair_table(factor.kind, factor.values)));
        } else if (entries > 0) {
          group.span = std::max(group.span, span_of({factor.values, entries}));
        }
      }
      graph_->values.push_back(values_of(factor));
      for (const MessageGraph::Slot* slot = &graph_->slots[group.first_slot];
           const std::int32_t variable : scope_of(factor))
        graph_->sources[slot++->sources + i] =
            graph_->blocks[places_[variable] / kBlock].beliefs + places_[variable] % kBlock;
    }
    graph_->most_states = std::max(graph_->most_states, group.states);
    graph_->groups.push_back(group);
  }

  /// Edges are placed slot by slot, so that neighbouring variables have neighbouring messages at the same
  /// depth.
  void connect_variables() {
    std::vector<std::int32_t> owners(graph_->belief_size / kBlock);  // by the row that a block begins with
    for (std::int32_t block = 0; block < std::ssize(graph_->blocks); ++block)
      owners[graph_->blocks[block].beliefs / kBlock] = block;
    std::vector<std::int32_t> depths(graph_->variables.size());
    const auto connect = [&](std::int32_t place, std::int32_t message) {
      graph_->edges[graph_->blocks[place / kBlock].edges + depths[place]++ * kBlock + place % kBlock] =
          message;
    };
    for (const MessageGraph::Slot& slot : graph_->slots) {
      for (std::int32_t factor = 0; factor < graph_->groups[slot.group].count; ++factor) {
        const std::int32_t source = graph_->sources[slot.sources + factor];
        connect(owners[source / kBlock] * kBlock + source % kBlock, slot.message(factor));
      }
    }

    graph_->first_foreign = graph_->message_size;
    std::map<std::int32_t, std::int32_t> next;  // by rows, the next lane among messages of that size
    for (const std::int32_t variable : linked_) {
      const std::int32_t rows = MessageGraph::rows_of(factors_->states(variable));
      if (next[rows] % kBlock == 0)
        next[rows] = take_numbers(graph_->message_size, std::int64_t{kBlock} * rows);
      connect(places_[variable], next[rows]++);
    }
  }

  MessageGraph* graph_;
  const FactorList* factors_;
  std::span<const std::int32_t> linked_;
  std::vector<std::int32_t> degrees_;
  std::vector<std::uint64_t> colors_;  // for each variable, a bit for each colour of its factors
  std::vector<std::int32_t> places_;
  std::map<Key, std::vector<std::int32_t>> groups_;
  std::int32_t source_count_ = 0;
  bool all_have_choices_ = true;

  // These buffers are kept to save allocations.
  Key key_{};
  std::vector<std::int32_t> scope_;
  std::vector<std::uint8_t> gap_counts_;
};

}  // namespace

std::int32_t take_numbers(std::int32_t& end, std::int64_t size) {
  if (size > limits::kMessageNumbers - end)
    fail("the graph's messages are past the limit of {} numbers", limits::kMessageNumbers);
  return std::exchange(end, static_cast<std::int32_t>(end + size));
}

std::shared_ptr<const MessageGraph> lay_out_messages(std::shared_ptr<const FactorList> factors,
                                                     const Settings& settings, const Border* border,
                                                     std::span<const std::int32_t> settled) {
  const auto graph = std::make_shared<MessageGraph>();
  graph->factors = std::move(factors);
  Layouter layouter(*graph, settings.schedule, border);
  layouter.lay_out();
  if (settings.task == Task::map) layouter.order_for_decoding(settled);
  return graph;
}

}  // namespace plait::bp
