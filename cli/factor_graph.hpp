// What the commands on factor graphs share.
#pragma once

#include "console.hpp"
#include "formats/html.hpp"
#include "plait/bp.hpp"

namespace plait::cli {

struct Answer {
  bp::Method method;
  bp::Result result;
  double seconds;
  std::vector<html::Point> changes{};  ///< After each iteration, if a page wants them.
};

/// An Engine with its outputs bound, for a plan or a profile.
Engine compile(const bp::FactorGraph& factors, const bp::Settings& settings, const Options& options);

std::int64_t most_states(const bp::FactorGraph& graph);

std::span<const double> marginal_of(const bp::FactorGraph& graph, const bp::Result& result,
                                    std::int64_t variable);

/// Its size, and what exact marginals would take.
html::Facts describe_graph(const bp::FactorGraph& graph, const bp::ExactCost& cost);

/// A line that says how far the answer can be trusted.
std::string describe_status(const Answer& answer);

/// Adds the status, and the answer for these variables, to a JSON object.
void add_answer(const bp::FactorGraph& graph, const Answer& answer, std::span<const std::int64_t> variables,
                Json& json);

/// In one form only, since either may be long.
Result report_answer(const bp::FactorGraph& graph, const Answer& answer,
                     std::span<const std::int64_t> variables, bool as_json);

/// In the result format of the UAI competitions.
std::string to_uai(const bp::FactorGraph& graph, const bp::Result& result);

}  // namespace plait::cli
