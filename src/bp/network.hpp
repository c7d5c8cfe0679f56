// Factor graphs that are Bayesian networks: each variable is the last of one factor, its conditional table.
#pragma once

#include "plait/bp.hpp"

namespace plait::bp {

struct Network {
  /// The factors' numbers, each after those of its parents.
  std::vector<std::int32_t> order;
  /// Says why the graph is no network. It is empty if it is one.
  std::string flaw;
};

/// It looks only at the scopes, and not at the numbers in the tables.
Network as_network(const FactorGraph& graph);

}  // namespace plait::bp
