// For the command line, which asks one thing of a graph, and so need not prepare a Solver for all of it.
#pragma once

#include <span>

#include "plait/bp.hpp"

namespace plait::bp {

/// The same variables, with only the factors that the marginals of `targets` depend on, and those that may be
/// a contradiction. It is of no use for any other variable, or any further evidence.
FactorGraph relevant_part(const FactorGraph& graph, std::span<const std::int64_t> targets);

/// What `Solver::query_batch` gives, for each list of `targets`.
std::vector<std::vector<Result>> answer_queries(const FactorGraph& graph,
                                                const std::vector<std::vector<std::int64_t>>& targets,
                                                std::span<const Query> queries, const Settings& settings,
                                                const Options& options);

}  // namespace plait::bp
