#include "bp/pruning.hpp"

#include "base/float_mode.hpp"
#include "bp/factor_graph.hpp"
#include "bp/joint_queries.hpp"
#include "bp/simplify.hpp"

namespace plait::bp {

FactorGraph relevant_part(const FactorGraph& graph, std::span<const std::int64_t> targets) {
  const FloatMode mode(false);
  const FactorList& factors = Access::content(graph).factors;
  const Relevance relevance(factors);
  const std::vector<std::int32_t> asked(targets.begin(), targets.end());
  const std::vector<std::int32_t> numbers = relevance.find(asked, relevance.fixed_variables(), {});
  return Access::with_factors(graph, select_factors(factors, numbers));
}

std::vector<std::vector<Result>> answer_queries(const FactorGraph& graph,
                                                const std::vector<std::vector<std::int64_t>>& targets,
                                                std::span<const Query> queries, const Settings& settings,
                                                const Options& options) {
  const FloatMode mode(false);
  check_settings(settings);
  JointQueries asking(graph, settings, options);
  std::vector<std::vector<Result>> results;
  results.reserve(targets.size());
  for (const std::vector<std::int64_t>& joint : targets) results.push_back(asking.answer(joint, queries, {}));
  return results;
}

}  // namespace plait::bp
