// Factor graphs that are Bayesian networks: each variable is the last of one factor, its conditional table.
#pragma once

#include <functional>
#include <string>

#include "factors/factor_list.hpp"

namespace plait {

struct Network {
  /// The factors' numbers, each after those of its parents.
  std::vector<std::int32_t> order;
  /// Says why the graph is no network. It is empty if it is one.
  std::string flaw;
};

/// It looks only at the scopes, and not at the numbers in the tables.
Network as_network(const FactorList& factors, const std::function<std::string(std::int32_t)>& name_of);

}  // namespace plait
