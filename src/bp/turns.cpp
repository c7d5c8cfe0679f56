#include "bp/turns.hpp"

#include <numeric>

namespace plait::bp {
namespace {

/// Each step of the search is an exchange, and each turn decodes all of a rank's variables.
constexpr int kMostSearchSteps = 1000;

class Pieces {
 public:
  Pieces(const FactorList& factors, const Border& border)
      : border_(&border), roots_(factors.variable_count()) {
    std::iota(roots_.begin(), roots_.end(), 0);
    factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      std::int32_t first = -1;
      for (const std::int32_t variable : factor.scope) {
        if (factors.states(variable) == 1) continue;
        if (first < 0) first = find(variable);
        roots_[find(variable)] = first;
      }
    });
    for (std::int32_t variable = 0; variable < std::ssize(roots_); ++variable)
      roots_[variable] = find(variable);
  }

  /// A piece goes by one of its variables.
  std::int32_t of_link(std::size_t link) const { return roots_[border_->variables[link]]; }

  /// From a value for each piece, to one for each variable.
  template <class T>
  std::vector<T> spread(const std::vector<T>& values) const {
    std::vector<T> result(roots_.size());
    std::ranges::transform(roots_, result.begin(), [&](std::int32_t root) { return values[root]; });
    return result;
  }

  /// For each link, the value of the piece at its other end.
  template <class T>
  std::vector<T> across(const std::vector<T>& values) const {
    return border_->links.fetch<T>(spread(values));
  }

  /// Sets each piece's value to `better(link, own, theirs)`, for each link. Returns whether any has changed.
  template <class T, class Better>
  bool relax(std::vector<T>& values, const Better& better) const {
    const std::vector<T> theirs = across(values);
    bool has_changed = false;
    for (std::size_t link = 0; link < theirs.size(); ++link) {
      T& own = values[of_link(link)];
      const T before = std::exchange(own, better(link, own, theirs[link]));
      has_changed = has_changed || own != before;
    }
    return border_->ranks->any(has_changed);
  }

 private:
  std::int32_t find(std::int32_t variable) {
    while (roots_[variable] != variable) variable = roots_[variable] = roots_[roots_[variable]];
    return variable;
  }

  const Border* border_;
  std::vector<std::int32_t> roots_;
};

/// The way to a piece from the first one that it is connected with.
struct Route {
  std::int32_t rank;
  std::int32_t piece;
  std::int32_t steps;

  auto operator<=>(const Route&) const = default;
};

}  // namespace

Turns take_turns(const FactorList& factors, const Border& border) {
  const Pieces pieces(factors, border);
  const int rank = border.ranks->rank();
  std::vector<Route> routes(factors.variable_count());
  for (std::int32_t piece = 0; piece < std::ssize(routes); ++piece) routes[piece] = {rank, piece, 0};
  const auto shorter = [](std::size_t /*link*/, Route own, Route theirs) {
    return std::min(own, Route{theirs.rank, theirs.piece, theirs.steps + 1});
  };
  for (int step = 0; pieces.relax(routes, shorter); ++step) {
    if (step < kMostSearchSteps) continue;
    std::ranges::fill(routes, Route{});  // which leaves the order of the ranks
    break;
  }

  const std::vector<Route> their_routes = pieces.across(routes);
  const auto follows = [&](std::size_t link) {
    return std::pair(their_routes[link].steps, border.links.owners()[link]) <
           std::pair(routes[pieces.of_link(link)].steps, rank);
  };
  std::vector<std::int64_t> turns(routes.size());
  const auto later = [&](std::size_t link, std::int64_t own, std::int64_t theirs) {
    return follows(link) ? std::max(own, theirs + 1) : own;
  };
  while (pieces.relax(turns, later)) {
  }

  const std::int64_t last = turns.empty() ? 0 : std::ranges::max(turns);
  Turns result{static_cast<std::int64_t>(border.ranks->max(static_cast<double>(last))) + 1,
               pieces.spread(turns)};
  for (std::size_t link = 0; link < border.variables.size(); ++link) {
    if (follows(link)) result.settled.push_back(border.variables[link]);
  }
  return result;
}

}  // namespace plait::bp
