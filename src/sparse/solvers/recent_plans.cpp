#include "sparse/solvers/recent_plans.hpp"

#include <algorithm>
#include <list>
#include <mutex>

namespace plait::sparse {

graph::PlanCache::Plan recent_plan(const PlanKey& key, const std::function<graph::PlanCache::Plan()>& make) {
  constexpr std::size_t kMostPlans = 8;
  using Entry = std::pair<PlanKey, graph::PlanCache::Plan>;
  // Nobody waits for the mutex, since a fork may have left it locked. The list is never destroyed, since
  // other threads may still be solving when the process exits.
  static std::mutex mutex;
  static auto& latest_first = *new std::list<Entry>();

  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
    if (const auto found = std::ranges::find(latest_first, key, &Entry::first); found != latest_first.end()) {
      latest_first.splice(latest_first.begin(), latest_first, found);
      return found->second;
    }
  }
  graph::PlanCache::Plan plan = make();
  if (const std::unique_lock lock(mutex, std::try_to_lock); lock) {
    latest_first.emplace_front(key, plan);
    if (latest_first.size() > kMostPlans) latest_first.pop_back();
  }
  return plan;
}

}  // namespace plait::sparse
