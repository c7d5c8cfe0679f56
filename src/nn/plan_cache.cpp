#include "nn/plan_cache.hpp"

#include <algorithm>

#include "base/memory.hpp"
#include "graph/state.hpp"

namespace plait::nn {
namespace {

// Plans share their weights, but each has its own arenas. A few are kept whatever their size: enough for an
// image pyramid or some batch sizes. More are kept while they are small, as those for sentences are, which
// come in many lengths and take no longer to run than to compile.
constexpr std::size_t kLeastPlans = 8;
constexpr std::size_t kMostPlans = 128;
constexpr std::size_t kArenaBudget = 32 << 20;

}  // namespace

bool CompiledNetwork::fits(const NamedArrays& inputs) const {
  const auto has_shape = [&](const TensorInfo& input) {
    return inputs.at(input.name).shape() == input.shape;
  };
  const auto has_value = [&](const auto& input) { return same_bits(inputs.at(input.first), input.second); };
  return std::ranges::all_of(engines_.prototype().inputs(), has_shape) &&
         std::ranges::all_of(built_in_, has_value);
}

NamedArrays CompiledNetwork::run(NamedArrays inputs) {
  for (const auto& [name, value] : built_in_) inputs.erase(name);
  return engines_.with_engine([&](Engine& engine) { return engine.evaluate(inputs); });
}

std::size_t CompiledNetwork::arena_bytes() const {
  return graph::Access::plan(engines_.prototype())->arena_bytes();
}

PlanCache::Entry PlanCache::get(const NamedArrays& inputs, const std::function<Entry()>& compile) {
  if (Entry entry = find(inputs)) return entry;
  // One at a time, so that threads that meet a new shape together compile it once.
  const std::scoped_lock turn(compiling_);
  if (Entry entry = find(inputs)) return entry;
  Entry entry = compile();

  std::list<Entry> evicted;  // freed after the lock is
  const std::scoped_lock lock(mutex_);
  entries_.push_front(entry);
  evicted = evict();
  return entry;
}

std::list<PlanCache::Entry> PlanCache::evict() {
  std::size_t count = 0;
  std::size_t bytes = 0;
  auto end = entries_.begin();
  for (; end != entries_.end(); ++end, ++count) {
    bytes += (*end)->arena_bytes();
    if (count == kMostPlans || (count >= kLeastPlans && bytes > kArenaBudget)) break;
  }
  std::list<Entry> evicted;
  evicted.splice(evicted.end(), entries_, end, entries_.end());
  return evicted;
}

PlanCache::Entry PlanCache::find(const NamedArrays& inputs) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry->fits(inputs); });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return entries_.front();
}

}  // namespace plait::nn
