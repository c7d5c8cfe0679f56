// The joint marginal of a few variables, by variable elimination on the part of the graph that it depends on.
#pragma once

#include "bp/inference.hpp"
#include "bp/relevance.hpp"
#include "graph/plan_cache.hpp"

namespace plait::bp {

/// A plan depends on which variables are asked about and observed, but not on the states that are observed.
class JointQueries {
 public:
  JointQueries(const FactorGraph& graph, const Settings& settings, Options options);

  /// As Solver::query_batch.
  std::vector<Result> answer(std::span<const std::int64_t> targets, std::span<const Query> queries,
                             const Progress& progress);

 private:
  /// All three are lists of variables.
  struct Pattern {
    std::vector<std::int32_t> targets;
    std::vector<std::int32_t> observed;   ///< Each has one known state in every case.
    std::vector<std::int32_t> uncertain;  ///< Each has some other evidence, in some case.
    bool operator==(const Pattern&) const = default;
  };
  class Conditioning;
  struct Entry;

  Pattern pattern_of(std::span<const std::int64_t> targets, std::span<const Query> queries) const;
  std::shared_ptr<Entry> compile(const Pattern& pattern, std::int64_t most_cases);
  void run(Entry& entry, std::span<const Query> queries, const Progress& progress,
           std::vector<Result>& results);
  std::vector<Result> by_chain_rule(const Pattern& pattern, std::span<const Query> queries,
                                    const Progress& progress) const;

  FactorGraph graph_;
  Settings settings_;
  Options options_;
  Factors factors_;
  Relevance relevance_;
  std::size_t most_bytes_;
  graph::PlanCache plans_;
};

}  // namespace plait::bp
