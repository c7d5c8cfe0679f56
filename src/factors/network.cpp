#include "factors/network.hpp"

#include <utility>

#include "base/fail.hpp"

namespace plait {

Network as_network(const FactorList& factors, const std::function<std::string(std::int32_t)>& name_of) {
  const auto flawed = [&](std::int32_t variable, std::string_view flaw) {
    return Network{{}, fmt::format("{} {}", name_of(variable), flaw)};
  };
  std::vector<std::int32_t> tables(factors.variable_count(), -1);
  std::vector<std::int32_t> children(factors.variable_count());
  for (std::int32_t number = 0; number < factors.factor_count(); ++number) {
    const std::span<const std::int32_t> scope = factors.factor(number).scope;
    if (scope.empty()) return {{}, fmt::format("factor {} has no variables", number)};
    if (std::exchange(tables[scope.back()], number) >= 0)
      return flawed(scope.back(), "is the last of two factors, or is observed");
    for (const std::int32_t parent : scope.first(scope.size() - 1)) ++children[parent];
  }

  // This is Kahn's topological sort, from the variables with no children.
  Network network;
  for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable) {
    if (tables[variable] < 0) return flawed(variable, "is the last of no factor");
    if (children[variable] == 0) network.order.push_back(tables[variable]);
  }
  for (std::size_t next = 0; next < network.order.size(); ++next) {
    const std::span<const std::int32_t> scope = factors.factor(network.order[next]).scope;
    for (const std::int32_t parent : scope.first(scope.size() - 1)) {
      if (--children[parent] == 0) network.order.push_back(tables[parent]);
    }
  }
  if (network.order.size() < tables.size()) {
    return flawed(static_cast<std::int32_t>(std::ranges::max_element(children) - children.begin()),
                  "or one of its descendants is its own ancestor");
  }
  std::ranges::reverse(network.order);
  return network;
}

}  // namespace plait
