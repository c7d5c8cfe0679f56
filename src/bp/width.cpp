#include "bp/width.hpp"

#include <unordered_map>

#include "bp/elimination.hpp"
#include "bp/incidence.hpp"
#include "bp/junction_tree.hpp"
#include "bp/simplify.hpp"

namespace plait::bp {
namespace {

/// Hundreds of times the entries that `automatic` allows, which is more than a longer search ever saves.
constexpr Effort kGlance{.most_entries = 1e12, .steps = 0, .steps_to_improve = 0, .steps_per_variable = 1e30};

/// Zeros may rule states out, and so make elimination cheaper than it looks.
bool may_have_zeros(const FactorList& factors, const Factor& factor) {
  return factor.kind != FactorKind::distance && may_rule_out(factors, factor);
}

/// The graph of the variables that are sure to keep all their states.
class FirmGraph {
 public:
  explicit FirmGraph(const FactorList& factors) : factors_(&factors), incidence_(factors) {}

  const FactorList& factors() const { return *factors_; }

  bool has(std::int32_t variable) {
    const auto may_narrow = [&](std::int32_t number) {
      const Factor factor = factors_->factor(number);
      const auto [known, is_unknown] = has_zeros_.try_emplace(factor.values, false);
      if (is_unknown) known->second = may_have_zeros(*factors_, factor);
      return known->second;
    };
    return factors_->states(variable) > 1 && std::ranges::none_of(incidence_.of(variable), may_narrow);
  }

  /// Visits all of them, firm or not.
  template <class Visit>
  void for_each_neighbor(std::int32_t variable, const Visit& visit) const {
    for (const std::int32_t number : incidence_.of(variable)) {
      for (const std::int32_t other : factors_->factor(number).scope) {
        if (other != variable) visit(other);
      }
    }
  }

  bool joins(std::int32_t a, std::int64_t b) const {
    bool is_found = false;
    for_each_neighbor(a, [&](std::int32_t other) { is_found = is_found || other == b; });
    return is_found;
  }

 private:
  const FactorList* factors_;
  Incidence incidence_;
  std::unordered_map<const double*, bool> has_zeros_;  // by a factor's values, which may be shared
};

/// Whether the graph begins as a picture does that is numbered row by row, with a corner that is too wide.
/// Every order of elimination on a grid of k by k makes a table of k + 1 variables, so this needs no search.
bool has_wide_corner(FirmGraph& graph) {
  const FactorList& factors = graph.factors();
  if (factors.variable_count() == 0 || !graph.has(0)) return false;
  const std::int32_t states = factors.states(0);
  const auto side = static_cast<std::int32_t>(std::log(kQuickWork) / std::log(states));
  const auto has_square = [&](std::int32_t pitch) {
    for (std::int32_t row = 0; row < side; ++row) {
      for (std::int32_t column = 0; column < side; ++column) {
        const std::int32_t variable =
            row * pitch + column;  // it exists, since an earlier one is joined to it
        if (factors.states(variable) < states || !graph.has(variable) ||
            (column + 1 < side && !graph.joins(variable, variable + 1)) ||
            (row + 1 < side && !graph.joins(variable, std::int64_t{variable} + pitch)))
          return false;
      }
    }
    return true;
  };
  bool is_wide = false;
  graph.for_each_neighbor(
      0, [&](std::int32_t below) { is_wide = is_wide || (side > 1 && below >= side && has_square(below)); });
  return is_wide;
}

/// A part of a FirmGraph, which grows breadth first.
class Patch {
 public:
  explicit Patch(FirmGraph& graph) : graph_(&graph), factors_(&graph.factors()) {}

  /// Returns whether there were any more variables to take.
  bool grow_to(std::size_t size) {
    const std::size_t before = members_.size();
    while (members_.size() < size && (expanded_ < members_.size() || root_ < factors_->variable_count())) {
      if (expanded_ == members_.size()) {
        take(root_++);
      } else {
        graph_->for_each_neighbor(members_[expanded_++], [&](std::int32_t other) {
          if (members_.size() < size) take(other);
        });
      }
    }
    expanded_ -= expanded_ > 0 ? 1 : 0;  // the last may have neighbours left
    return members_.size() > before;
  }

  bool is_too_wide() const {
    Neighbors neighbors;
    std::vector<std::int32_t> states;
    for (const std::int32_t variable : members_) {
      states.push_back(factors_->states(variable));
      std::vector<std::int32_t>& own = neighbors.emplace_back();
      graph_->for_each_neighbor(variable, [&](std::int32_t other) {
        if (const auto found = places_.find(other); found != places_.end() && found->second >= 0)
          own.push_back(found->second);
      });
      std::ranges::sort(own);
      own.erase(std::unique(own.begin(), own.end()), own.end());
    }
    const Elimination elimination = find_elimination(neighbors, states, kGlance);
    return !elimination.is_complete && elimination.width > 1;  // a tree is never too wide
  }

 private:
  void take(std::int32_t variable) {
    const auto [place, is_new] = places_.try_emplace(variable, -1);
    if (!is_new || !graph_->has(variable)) return;
    place->second = static_cast<std::int32_t>(members_.size());
    members_.push_back(variable);
  }

  FirmGraph* graph_;
  const FactorList* factors_;
  std::vector<std::int32_t> members_;
  std::unordered_map<std::int32_t, std::int32_t> places_;  // among the members, or -1
  std::size_t expanded_ = 0;
  std::int32_t root_ = 0;
};

}  // namespace

bool begins_with_wide_grid(const FactorList& factors) {
  FirmGraph graph(factors);
  return has_wide_corner(graph);
}

bool is_plainly_too_wide(const FactorList& factors) {
  FirmGraph graph(factors);
  if (has_wide_corner(graph)) return true;
  Patch patch(graph);
  // The first is enough for a grid of 16 states, and the last for a binary one.
  return std::ranges::any_of(std::array<std::size_t, 4>{256, 1024, 2048, 4096},
                             [&](std::size_t size) { return patch.grow_to(size) && patch.is_too_wide(); });
}

}  // namespace plait::bp
