#include "bp/decoding_order.hpp"

#include <numeric>

namespace plait::bp {
namespace {

/// Each step of the search is an exchange, and each round decodes all of a rank's variables.
constexpr int kMostSearchSteps = 1000;

class Components {
 public:
  Components(const FactorList& factors, const Border& border)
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

  /// A component is identified by one of its variables.
  std::int32_t of_link(std::size_t link) const { return roots_[border_->variables[link]]; }

  /// Expands a value for each component into one for each variable.
  template <class T>
  std::vector<T> spread(const std::vector<T>& values) const {
    std::vector<T> result(roots_.size());
    std::ranges::transform(roots_, result.begin(), [&](std::int32_t root) { return values[root]; });
    return result;
  }

  /// Fetches, for each link, the value of the component at its other end.
  template <class T>
  std::vector<T> across(const std::vector<T>& values) const {
    return border_->links.fetch<T>(spread(values));
  }

  /// Sets each component's value to `better(link, own, theirs)`, for each link. Returns whether any has
  /// changed.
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

/// The distance of a component from the root of the search, which is the first one that it is connected with.
struct Route {
  std::int32_t rank;
  std::int32_t component;
  std::int32_t steps;

  auto operator<=>(const Route&) const = default;
};

}  // namespace

DecodingOrder find_decoding_order(const FactorList& factors, const Border& border) {
  const Components components(factors, border);
  const int rank = border.ranks->rank();
  std::vector<Route> routes(factors.variable_count());
  for (std::int32_t component = 0; component < std::ssize(routes); ++component)
    routes[component] = {rank, component, 0};
  const auto shorter = [](std::size_t /*link*/, Route own, Route theirs) {
    return std::min(own, Route{theirs.rank, theirs.component, theirs.steps + 1});
  };
  for (int step = 0; components.relax(routes, shorter); ++step) {
    if (step < kMostSearchSteps) continue;
    std::ranges::fill(routes, Route{});  // the ranks then decode in their own order
    break;
  }

  const std::vector<Route> their_routes = components.across(routes);
  const auto follows = [&](std::size_t link) {
    return std::pair(their_routes[link].steps, border.links.owners()[link]) <
           std::pair(routes[components.of_link(link)].steps, rank);
  };
  std::vector<std::int64_t> rounds(routes.size());
  const auto later = [&](std::size_t link, std::int64_t own, std::int64_t theirs) {
    return follows(link) ? std::max(own, theirs + 1) : own;
  };
  while (components.relax(rounds, later)) {
  }

  const std::int64_t last = rounds.empty() ? 0 : std::ranges::max(rounds);
  DecodingOrder result{static_cast<std::int64_t>(border.ranks->max(static_cast<double>(last))) + 1,
                       components.spread(rounds)};
  for (std::size_t link = 0; link < border.variables.size(); ++link) {
    if (follows(link)) result.settled.push_back(border.variables[link]);
  }
  return result;
}

}  // namespace plait::bp
