#include "nn/plan_cache.hpp"

#include <algorithm>
#include <cstring>

namespace plait::nn {
namespace {

/// Enough for an image pyramid or a few batch sizes. Plans share their weights, but each has its own arenas.
constexpr std::size_t kMostPlans = 8;

bool same_contents(const Array& a, const Array& b) {
  return a.shape() == b.shape() && (a.size() == 0 || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

}  // namespace

bool CompiledNetwork::fits(const NamedArrays& inputs) const {
  const auto has_shape = [&](const TensorInfo& input) {
    return inputs.at(input.name).shape() == input.shape;
  };
  const auto has_value = [&](const auto& input) {
    return same_contents(inputs.at(input.first), input.second);
  };
  return std::ranges::all_of(engines_.prototype().inputs(), has_shape) &&
         std::ranges::all_of(built_in_, has_value);
}

NamedArrays CompiledNetwork::run(NamedArrays inputs) {
  for (const auto& [name, value] : built_in_) inputs.erase(name);
  return engines_.with_engine([&](Engine& engine) { return engine.evaluate(inputs); });
}

PlanCache::Entry PlanCache::get(const NamedArrays& inputs, const std::function<Entry()>& compile) {
  if (Entry entry = find(inputs)) return entry;
  // One at a time, so that threads that meet a new shape together compile it once.
  const std::scoped_lock turn(compiling_);
  if (Entry entry = find(inputs)) return entry;
  Entry entry = compile();

  Entry evicted;  // freed after the lock is
  const std::scoped_lock lock(mutex_);
  entries_.push_front(entry);
  if (entries_.size() > kMostPlans) {
    evicted = std::move(entries_.back());
    entries_.pop_back();
  }
  return entry;
}

PlanCache::Entry PlanCache::find(const NamedArrays& inputs) {
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) { return entry->fits(inputs); });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return entries_.front();
}

}  // namespace plait::nn
