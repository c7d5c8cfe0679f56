// Callers of `cg` and its like make a solver for each right-hand side, and their matrices often have one
// pattern. A small system takes longer to compile than to solve, so the process keeps its latest plans.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "graph/plan_cache.hpp"
#include "plait/sparse.hpp"

namespace plait::sparse {

/// All that the plan of an iterative method depends on.
struct PlanKey {
  std::string pattern;  ///< Its digest.
  DType dtype;
  bool is_complex;
  Method method;
  Precond precond;
  int restart;
  std::size_t scale_arrays;
  std::size_t preconditioner_arrays;
  int threads;
  std::optional<Math> math;
  std::size_t max_memory;

  bool operator==(const PlanKey&) const = default;
};

/// The plan that was lately made for `key`, or else a new one. Any number of threads may call it at once.
graph::PlanCache::Plan recent_plan(const PlanKey& key, const std::function<graph::PlanCache::Plan()>& make);

}  // namespace plait::sparse
