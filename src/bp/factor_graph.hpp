// The private state of a FactorGraph.
#pragma once

#include "factors/network.hpp"
#include "formats/factor_graphs/factor_graph_file.hpp"
#include "plait/bp.hpp"

namespace plait::bp {

struct FactorGraph::State : formats::FactorGraphFile {};

struct Border;

struct Access {
  static FactorGraph graph_of(formats::FactorGraphFile content) {
    FactorGraph graph;
    *graph.state_ = {std::move(content)};
    return graph;
  }
  static FactorGraph graph_of(FactorList factors) {
    return graph_of(formats::FactorGraphFile{std::move(factors)});
  }
  /// The variables of `graph` and their names, with other factors.
  static FactorGraph with_factors(const FactorGraph& graph, FactorList factors) {
    const formats::FactorGraphFile& old = *graph.state_;
    return graph_of(
        formats::FactorGraphFile{std::move(factors), old.variables, old.states, old.named, old.first_number});
  }
  static const formats::FactorGraphFile& content(const FactorGraph& graph) { return *graph.state_; }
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

[[noreturn]] void fail_for_state(const FactorGraph& graph, std::int64_t variable, std::string_view name);

Network as_network(const FactorGraph& graph);

/// Refuses data that do not suit the graph. Returns their states, row after row.
std::vector<std::int32_t> checked_data(const FactorGraph& graph, const Array& data);

}  // namespace plait::bp
