#include "bp/elimination.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <queue>
#include <random>
#include <utility>

#include "base/interruption.hpp"

namespace plait::bp {
namespace {

/// A variable with more neighbours would leave a table that no machine holds, so it is not even scored.
constexpr std::int32_t kMostNeighbors = 64;
constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr int kMostTries = 1000;

/// Numbers the variables from 1, in a breadth-first walk that starts from one end of its component.
std::vector<double> breadth_first_positions(const Neighbors& neighbors) {
  std::vector<double> positions(neighbors.size());
  std::vector<int> visits(neighbors.size());
  std::vector<std::int32_t> walk;
  const auto walk_from = [&](std::int32_t start) {
    const int visit = ++visits[start];
    walk = {start};
    for (std::size_t next = 0; next < walk.size(); ++next) {
      for (const std::int32_t other : neighbors[walk[next]]) {
        if (std::exchange(visits[other], visit) != visit) walk.push_back(other);
      }
    }
  };
  double position = 0;
  for (std::int32_t root = 0; root < std::ssize(neighbors); ++root) {
    if (visits[root] > 0) continue;
    walk_from(root);
    walk_from(walk.back());
    for (const std::int32_t variable : walk) positions[variable] = ++position;
  }
  return positions;
}

/// How a GreedySearch chooses the next variable.
struct Rule {
  /// If this is set, variables are eliminated in this order, except that leaves go first.
  const std::vector<double>* positions = nullptr;
  /// Whether a new edge counts as the product of its ends' states, rather than as one.
  bool weighs_fill = false;
  /// The most by which a variable's fill is scaled up at random.
  double noise = 0;
  std::uint32_t seed = 0;
  /// The first variables, which are never chosen.
  std::int32_t kept = 0;
};

class GreedySearch {
 public:
  GreedySearch(Neighbors neighbors, std::span<const std::int32_t> states, const Rule& rule)
      : neighbors_(std::move(neighbors)), states_(states), rule_(rule), variables_(neighbors_.size()) {
    std::minstd_rand random(rule.seed + 1);
    for (std::int32_t variable = 0; variable < std::ssize(variables_); ++variable) {
      variables_[variable].degree = static_cast<std::int32_t>(neighbors_[variable].size());
      for (const std::int32_t other : neighbors_[variable]) variables_[variable].mass += weight_of(other);
      variables_[variable].jitter = static_cast<double>(random()) / std::minstd_rand::modulus;
    }
    for (std::int32_t variable = 0; variable < std::ssize(variables_); ++variable) enqueue(variable);
  }

  double steps() const { return steps_; }

  Elimination run(double most_entries, double most_steps) {
    Elimination result;
    while (!queue_.empty() && result.entries <= most_entries && steps_ <= most_steps) {
      poll_interruption();
      const auto [score, variable] = queue_.top();
      queue_.pop();
      if (variables_[variable].is_eliminated || score != variables_[variable].score) continue;
      double kept = 1;
      for (const std::int32_t other : remaining_neighbors(variable)) kept *= states_[other];
      kept = std::min(kept, 1e100);
      result.kept_entries += kept;
      result.entries += kept * states_[variable];
      result.largest_kept = std::max(result.largest_kept, kept);
      result.width = std::max(result.width, variables_[variable].degree);
      if (score == kNever) break;
      result.order.push_back(variable);
      eliminate(variable);
    }
    result.is_complete = result.order.size() + rule_.kept == variables_.size();
    return result;
  }

 private:
  struct Variable {
    std::int32_t degree = 0;
    std::int64_t mark = 0;
    double mass = 0;  ///< The sum of its neighbours' weights.
    /// The weight of the edges that its neighbours lack. It is counted once, and then kept up to date.
    double fill = 0;
    double jitter = 0;
    double score = 0;
    bool is_counted = false;
    bool is_helped = false;  ///< By the elimination in hand.
    bool is_eliminated = false;
  };

  /// Eliminated variables are removed from the lists lazily, so that eliminating a hub's neighbour is cheap.
  const std::vector<std::int32_t>& remaining_neighbors(std::int32_t variable) {
    if (std::ssize(neighbors_[variable]) > variables_[variable].degree)
      std::erase_if(neighbors_[variable],
                    [&](std::int32_t other) { return variables_[other].is_eliminated; });
    return neighbors_[variable];
  }

  bool are_joined(std::int32_t a, std::int32_t b) const {
    return std::ranges::binary_search(neighbors_[a], b);
  }

  /// That of an edge is the product of its ends'.
  double weight_of(std::int32_t variable) const { return rule_.weighs_fill ? states_[variable] : 1; }

  void mark_neighbors(std::int32_t variable) {
    ++mark_;
    for (const std::int32_t other : remaining_neighbors(variable)) variables_[other].mark = mark_;
  }

  /// Calls `visit(a, b)` for each pair in `group` that are not neighbours.
  template <class Visit>
  void for_each_fill_edge(const std::vector<std::int32_t>& group, const Visit& visit) {
    for (std::size_t i = 1; i < group.size(); ++i) {
      const std::int32_t a = group[i];
      const bool is_hub = variables_[a].degree > 4 * std::ssize(group);
      if (!is_hub) mark_neighbors(a);
      steps_ += static_cast<double>(is_hub ? 8 * i : i + variables_[a].degree);
      for (std::size_t j = 0; j < i; ++j) {
        if (is_hub ? !are_joined(a, group[j]) : variables_[group[j]].mark != mark_) visit(a, group[j]);
      }
    }
  }

  double fill_of(std::int32_t variable) {
    Variable& own = variables_[variable];
    if (!std::exchange(own.is_counted, true)) {
      own.fill = 0;
      for_each_fill_edge(remaining_neighbors(variable),
                         [&](std::int32_t a, std::int32_t b) { own.fill += weight_of(a) * weight_of(b); });
    }
    return own.fill;
  }

  void enqueue(std::int32_t variable) {
    constexpr double kStepsToQueue = 30;
    if (variable < rule_.kept) return;
    Variable& own = variables_[variable];
    if (own.degree > kMostNeighbors) {
      own.score = kNever;
    } else if (rule_.positions) {
      own.score = own.degree <= 1 ? 0 : (*rule_.positions)[variable];
    } else {
      own.score = fill_of(variable) * (1 + rule_.noise * own.jitter) +
                  (own.degree + own.jitter) / (2 * kMostNeighbors);
    }
    queue_.emplace(own.score, variable);
    steps_ += kStepsToQueue;
  }

  /// Adds an edge, and lists the neighbours of both its ends, which it saves fill.
  void join(std::int32_t a, std::int32_t b, std::vector<std::int32_t>& helped) {
    if (variables_[a].degree > variables_[b].degree) std::swap(a, b);
    double shared = 0;
    if (!rule_.positions) {
      const bool is_hub = variables_[b].degree > 8 * variables_[a].degree;
      if (!is_hub) mark_neighbors(b);
      for (const std::int32_t other : remaining_neighbors(a)) {
        Variable& third = variables_[other];
        if (is_hub ? !are_joined(b, other) : third.mark != mark_) continue;
        shared += weight_of(other);
        third.fill -= weight_of(a) * weight_of(b);
        if (!std::exchange(third.is_helped, true)) helped.push_back(other);
      }
    }
    steps_ += 8.0 * variables_[a].degree;
    for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
      Variable& own = variables_[from];
      neighbors_[from].insert(std::ranges::lower_bound(neighbors_[from], to), to);
      own.fill += weight_of(to) * (own.mass - shared);
      own.mass += weight_of(to);
      ++own.degree;
    }
  }

  /// Its neighbours are joined up first, after which it is plain what each loses with it.
  void eliminate(std::int32_t variable) {
    const std::vector<std::int32_t> clique = std::move(neighbors_[variable]);
    Variable& own = variables_[variable];
    for (const std::int32_t other : clique) variables_[other].is_helped = true;
    own.is_helped = true;
    std::vector<std::int32_t> helped = clique;
    if (rule_.positions || own.fill > 0) {
      std::vector<std::pair<std::int32_t, std::int32_t>> fill_edges;
      for_each_fill_edge(clique, [&](std::int32_t a, std::int32_t b) { fill_edges.emplace_back(a, b); });
      for (const auto& [a, b] : fill_edges) join(a, b, helped);
    }

    own.is_eliminated = true;
    for (const std::int32_t other : clique) {
      Variable& left = variables_[other];
      left.mass -= weight_of(variable);
      left.fill -= weight_of(variable) * (left.mass - (own.mass - weight_of(other)));
      --left.degree;
    }
    for (const std::int32_t other : helped) {
      variables_[other].is_helped = false;
      enqueue(other);
    }
  }

  using Entry = std::pair<double, std::int32_t>;

  Neighbors neighbors_;
  std::span<const std::int32_t> states_;
  Rule rule_;
  std::vector<Variable> variables_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> queue_;
  std::int64_t mark_ = 0;
  double steps_ = 0;
};

/// Searches the subgraph of the first variables in breadth-first order. No order for the whole graph can cost
/// less than the best one for that.
Elimination search_sample(const Neighbors& neighbors, std::span<const std::int32_t> states,
                          const std::vector<double>& positions, const Effort& effort) {
  const auto place_of = [&](std::int32_t variable) {
    return static_cast<std::int32_t>(positions[variable]) - 1;
  };
  Neighbors sample(effort.sample);
  std::vector<std::int32_t> sample_states(effort.sample);
  for (std::int32_t variable = 0; variable < std::ssize(neighbors); ++variable) {
    const std::int32_t place = place_of(variable);
    if (place >= effort.sample) continue;
    sample_states[place] = states[variable];
    for (const std::int32_t other : neighbors[variable]) {
      if (place_of(other) < effort.sample) sample[place].push_back(place_of(other));
    }
    std::ranges::sort(sample[place]);
  }
  return find_elimination(sample, sample_states,
                          {effort.most_entries, effort.steps, 0, effort.steps_per_variable});
}

}  // namespace

Elimination find_elimination(const Neighbors& neighbors, std::span<const std::int32_t> states,
                             const Effort& effort, std::int32_t kept) {
  const std::vector<double> positions = breadth_first_positions(neighbors);
  if (effort.sample > 0 && std::ssize(neighbors) > 2 * std::int64_t{effort.sample}) {
    if (Elimination part = search_sample(neighbors, states, positions, effort); !part.is_complete)
      return part;
  }
  const double steps_for_one =
      effort.steps + effort.steps_per_variable * static_cast<double>(neighbors.size());
  Elimination best;
  double steps = 0;
  for (int number = 0; number < kMostTries; ++number) {
    if (best.is_complete && steps > effort.steps_per_entry * best.entries) break;
    if (number > 1 && steps > (best.is_complete ? effort.steps_to_improve : effort.steps)) break;
    GreedySearch attempt(
        neighbors, states,
        {number == 1 ? &positions : nullptr, number % 2 == 0, number < 4 ? 0 : 0.25 * (number / 2 % 5),
         static_cast<std::uint32_t>(number) * 7919, kept});
    Elimination found = attempt.run(best.is_complete ? best.entries : effort.most_entries, steps_for_one);
    steps += attempt.steps();
    const bool is_better = found.is_complete ? !best.is_complete || found.entries < best.entries
                                             : !best.is_complete && found.width > best.width;
    if (number == 0 || is_better) best = std::move(found);
  }
  return best;
}

}  // namespace plait::bp
