// What lies behind a FactorGraph.
#pragma once

#include <unordered_map>

#include "formats/factor_graph_file.hpp"
#include "plait/bp.hpp"

namespace plait::bp {

struct FactorGraph::State : formats::FactorGraphFile {
  std::unordered_map<std::string, std::int32_t> named;
};

struct Access {
  /// They do not change when the graph does.
  static std::shared_ptr<const FactorList> factors(const FactorGraph& graph) {
    return {graph.state_, &graph.state_->factors};
  }
};

/// Refuses a variable or a state that the graph does not have.
void check_observation(const FactorGraph& graph, const Observation& observation);

}  // namespace plait::bp
