#include "bp/pair_layout.hpp"

#include <bit>
#include <numeric>
#include <random>

#include "base/element.hpp"
#include "bp/message_layout.hpp"
#include "ops/assignments.hpp"

namespace plait::bp {
namespace {

using ops::PairGraph;

/// A tile has about this many numbers in its messages, and so takes a core some 20 us.
constexpr double kNumbersInTile = 1 << 16;
constexpr double kMostBands = 32;
/// Messages span as much as the factors do. Up to this, float32 keeps three decimal places of them.
constexpr double kWidestSpanOfSingles = 1e4;

/// The variables of a factor that have more than one state, which alone shape its table.
struct OpenScope {
  OpenScope(const FactorList& factors, const Factor& factor) {
    for (const std::int32_t variable : factor.scope) {
      if (factors.states(variable) > 1 && count++ < 2) variables[count - 1] = variable;
    }
  }

  int count = 0;
  std::array<std::int32_t, 2> variables{};
};

/// Sorts `items` by `key(item)`, which is below `count`, and keeps the order of equal ones. Returns where
/// each key's items begin.
template <class Key>
std::vector<std::int32_t> counting_sort(std::vector<std::int32_t>& items, std::int64_t count,
                                        const Key& key) {
  std::vector<std::int32_t> starts(count + 2);
  for (const std::int32_t item : items) ++starts[key(item) + 2];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::int32_t> sorted(items.size());
  for (const std::int32_t item : items) sorted[starts[key(item) + 1]++] = item;
  items = std::move(sorted);
  starts.pop_back();
  return starts;
}

class PairLayouter {
 public:
  explicit PairLayouter(PairGraph& graph) : graph_(&graph), factors_(graph.factors.get()) {}

  /// Returns the factors' values.
  Array lay_out(DType dtype) {
    const ops::RoundingUp rounding;
    std::int32_t most_states = 1;
    for (std::int32_t variable = 0; variable < factors_->variable_count(); ++variable)
      most_states = std::max(most_states, factors_->states(variable));
    // Up to 32 states, all rows are equally wide, so that a kernel can keep them in registers.
    const auto whole = static_cast<std::int32_t>(std::bit_ceil<std::uint32_t>(std::max(most_states, 4)));
    graph_->lanes = whole <= 32 ? whole : 16;
    graph_->most_width = graph_->width(most_states);

    draw_noise();
    pairs_.reserve(factors_->factor_count());
    factors_->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) { add_factor(factor); });
    order_nodes();
    link_nodes();

    const auto is_wide = [](double log) { return log < -kWidestSpanOfSingles && log > kImpossible; };
    graph_->dtype = std::ranges::any_of(values_, is_wide) ? dtype : DType::float32;
    for (double& log : values_) log = ops::saturate(log, graph_->dtype);
    return to_array(graph_->dtype, {1, graph_->value_size}, values_);
  }

 private:
  /// A factor, as the Link of its earlier variable.
  struct Pair {
    std::int32_t earlier;
    std::int32_t later;
    std::int32_t outgoing;
    std::int32_t incoming;
  };

  /// Where a factor's values have been put, and what was subtracted from them.
  struct Packed {
    const double* source = nullptr;
    std::array<std::int32_t, 2> states{};
    std::array<std::int32_t, 2> starts{};
    double peak = 0;
  };

  static double raised(double log) {
    constexpr double kSlack = ops::rounding_slack(DType::float64);
    return log * (log > 0 ? 1 + kSlack : 1 - kSlack);
  }

  double log_weight_at(const Factor& factor, const OpenScope& scope, std::int32_t first,
                       std::int32_t second) const {
    return raised(factors_->log_weight(factor, [&](std::int32_t variable) {
      if (factors_->states(variable) == 1) return 0;
      return variable == scope.variables[0] ? first : second;
    }));
  }

  void add_factor(const Factor& factor) {
    const OpenScope scope(*factors_, factor);
    const auto [first, second] = scope.variables;
    if (scope.count == 0) {
      graph_->constant += log_weight_at(factor, scope, 0, 0);
    } else if (scope.count == 1) {
      graph_->priors.resize(factors_->state_count());
      for (std::int32_t state = 0; state < factors_->states(first); ++state)
        graph_->priors[factors_->first_state(first) + state] += log_weight_at(factor, scope, state, 0);
    } else {
      const std::array states{factors_->states(first), factors_->states(second)};
      if (last_.source != factor.values || last_.states != states) {
        last_ = {factor.values, states};
        if (factor.kind == FactorKind::distance) {
          pack_distance(factor.values[0], factor.values[1]);
        } else {
          pack_table(factor, scope);
        }
      }
      graph_->constant += last_.peak;
      const auto [outgoing, incoming] = last_.starts;
      pairs_.push_back(first < second || incoming < 0
                           ? Pair{std::min(first, second), std::max(first, second), outgoing, incoming}
                           : Pair{second, first, incoming, outgoing});
    }
  }

  std::int32_t take_values(std::int64_t count) {
    const std::int32_t first = take_numbers(graph_->value_size, count);
    values_.resize(graph_->value_size, kImpossible);
    return first;
  }

  void draw_noise() {
    take_values(PairGraph::kNoiseSize + graph_->most_width);
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): the answer must repeat
    for (double& noise : values_)
      noise = -std::log(-std::log(static_cast<double>(random()) / std::minstd_rand::modulus));
  }

  void pack_distance(double slope, double cap) {
    last_.starts = {take_values(PairGraph::kDistanceSize), -1};
    last_.peak = raised(std::max(-cap, 0.0));
    double* const values = &values_[last_.starts[0]];
    values[PairGraph::kSame] = std::min(cap, 0.0);
    values[PairGraph::kCap] = raised(std::min(-cap, 0.0));
    values[PairGraph::kStep] = std::max(raised(-slope), values[PairGraph::kCap]);
  }

  void pack_table(const Factor& factor, const OpenScope& scope) {
    const auto [rows, columns] = last_.states;
    const std::array<std::int64_t, 2> pitches{graph_->width(columns), graph_->width(rows)};
    last_.starts = {take_values(rows * pitches[0]), take_values(columns * pitches[1])};
    for (std::int32_t row = 0; row < rows; ++row) {
      for (std::int32_t column = 0; column < columns; ++column) {
        values_[last_.starts[0] + row * pitches[0] + column] =
            values_[last_.starts[1] + column * pitches[1] + row] = log_weight_at(factor, scope, row, column);
      }
    }
    const std::span<double> both = std::span(values_).subspan(last_.starts[0]);
    last_.peak = std::ranges::max(both);
    if (last_.peak == kImpossible) return;
    for (double& log : both) log -= last_.peak;
  }

  /// A variable's level is the length of the longest path of earlier ones that leads to it: on a grid, its
  /// diagonal. A tile is a band of variables within a window of levels. Factors lead only to later bands and
  /// windows, so tiles whose two numbers have the same sum are independent.
  void order_nodes() {
    const std::int32_t count = factors_->variable_count();
    std::vector<std::int32_t> by_later(pairs_.size());
    std::iota(by_later.begin(), by_later.end(), 0);
    counting_sort(by_later, count, [&](std::int32_t pair) { return pairs_[pair].later; });
    std::vector<std::int32_t> levels(count);
    for (const std::int32_t pair : by_later) {
      std::int32_t& level = levels[pairs_[pair].later];
      level = std::max(level, levels[pairs_[pair].earlier] + 1);
    }
    const std::int32_t level_count = count == 0 ? 1 : std::ranges::max(levels) + 1;
    const double tile_count = static_cast<double>(pairs_.size()) * graph_->most_width / kNumbersInTile;
    const auto bands = static_cast<std::int32_t>(std::clamp(std::sqrt(tile_count), 1.0, kMostBands));
    const std::int32_t windows = bands == 1 ? 1 : 2 * bands;  // a band of a grid meets about half the levels
    const std::int32_t band_size = count / bands + 1;
    const std::int32_t window_size = level_count / windows + 1;

    std::vector<std::int32_t>& variables = graph_->variables;
    variables.resize(count);
    std::iota(variables.begin(), variables.end(), 0);
    counting_sort(variables, level_count, [&](std::int32_t variable) { return levels[variable]; });
    const std::vector<std::int32_t> starts =
        counting_sort(variables, std::int64_t{bands + windows} * bands, [&](std::int32_t variable) {
          const std::int32_t band = variable / band_size;
          return (band + levels[variable] / window_size) * bands + band;
        });
    for (std::int32_t key = 0, stage = -1; key + 1 < std::ssize(starts); ++key) {
      if (starts[key] == starts[key + 1]) continue;
      if (std::exchange(stage, key / bands) != key / bands)
        graph_->stages.push_back(std::ssize(graph_->tiles));
      graph_->tiles.push_back(starts[key]);
    }
    graph_->stages.push_back(std::ssize(graph_->tiles));
    graph_->tiles.push_back(count);
  }

  void link_nodes() {
    struct Place {
      std::int32_t node = 0;
      // These count the links, and then say where the next goes.
      std::int32_t earlier = 0;
      std::int32_t later = 0;
    };
    std::vector<Place> places(graph_->variables.size());
    for (const Pair& pair : pairs_) {
      ++places[pair.earlier].later;
      ++places[pair.later].earlier;
    }
    std::vector<PairGraph::Node>& nodes = graph_->nodes;
    nodes.reserve(places.size() + 1);
    std::int32_t link_count = 0;
    for (const std::int32_t variable : graph_->variables) {
      Place& place = places[variable];
      place = {static_cast<std::int32_t>(nodes.size()), take_numbers(link_count, place.earlier),
               take_numbers(link_count, place.later)};
      const std::int32_t states = factors_->states(variable);
      nodes.push_back(
          {states, take_numbers(graph_->unary_size, graph_->width(states)), place.earlier, place.later});
    }
    nodes.push_back({0, graph_->unary_size, link_count, link_count});

    // Messages lie in the order of their earlier nodes. Until then, a Link names its twin in their place.
    std::vector<PairGraph::Link>& links = graph_->links;
    links.resize(link_count);
    for (const auto& [earlier, later, outgoing, incoming] : pairs_) {
      const std::int32_t twin = places[later].earlier++;
      links[places[earlier].later++] = {twin, places[later].node, outgoing, incoming};
      links[twin] = {0, places[earlier].node, incoming < 0 ? outgoing : incoming,
                     incoming < 0 ? -1 : outgoing};
    }
    for (std::int32_t node = 0; node < graph_->node_count(); ++node) {
      for (std::int32_t i = nodes[node].first_later; i < nodes[node + 1].first_link; ++i) {
        const std::int32_t width = graph_->width(std::max(nodes[node].states, nodes[links[i].other].states));
        const std::int32_t message = take_numbers(graph_->message_size, width);
        links[std::exchange(links[i].message, message)].message = message;
      }
    }
  }

  PairGraph* graph_;
  const FactorList* factors_;
  std::vector<Pair> pairs_;
  std::vector<double> values_;
  Packed last_;  // a shared table is packed once
};

}  // namespace

bool is_pairwise(const FactorList& factors) {
  bool are_pairs = true;
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    are_pairs = are_pairs && (factor.scope.size() <= 2 || OpenScope(factors, factor).count <= 2);
  });
  return are_pairs;
}

PairLayout lay_out_pairs(const Factors& factors, DType dtype) {
  const auto graph = std::make_shared<PairGraph>();
  graph->factors = factors;
  return {graph, PairLayouter(*graph).lay_out(dtype)};
}

}  // namespace plait::bp
