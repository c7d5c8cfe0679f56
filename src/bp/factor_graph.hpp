// The private state of a FactorGraph.
#pragma once

#include "formats/factor_graphs/factor_graph_file.hpp"
#include "plait/bp.hpp"

namespace plait::bp {

struct FactorGraph::State : formats::FactorGraphFile {};

struct Border;

struct Access {
  static FactorGraph graph_of(FactorList factors) {
    FactorGraph graph;
    graph.state_->factors = std::move(factors);
    return graph;
  }
  /// Makes a Solver for one rank's factors. It runs belief propagation, and its calls are collective.
  static Solver solver(const FactorGraph& graph, std::shared_ptr<const Border> border,
                       const Settings& settings, const Options& options);
  /// The returned factors do not change when the graph does.
  static std::shared_ptr<const FactorList> factors(const FactorGraph& graph) {
    return {graph.state_, &graph.state_->factors};
  }
};

/// Refuses a variable or a state that the graph does not have.
void check_observation(const FactorGraph& graph, const Observation& observation);

}  // namespace plait::bp
