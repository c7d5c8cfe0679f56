#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/mutex.hpp"

namespace plait {

struct CacheKey {
  std::string name;
  /// The owners of the addresses in `name`. An address may be reused once its owner has gone.
  std::vector<std::weak_ptr<const void>> owners{};
};

/// Finds an equal object that is still in use, and keeps nothing alive. Any number of threads may use it.
template <class T>
class WeakCache {
 public:
  template <class Make>
  std::shared_ptr<T> get(CacheKey key, const Make& make) {
    if (std::shared_ptr<T> known = find(key.name)) return known;
    std::shared_ptr<T> made = make();

    const std::scoped_lock lock(mutex_);
    if (entries_.size() >= sweep_at_) {
      std::erase_if(entries_, [](const auto& item) { return item.second.is_stale(); });
      sweep_at_ = 2 * entries_.size() + 1;
    }
    entries_.insert_or_assign(std::move(key.name), Entry{made, std::move(key.owners)});
    return made;
  }

 private:
  struct Entry {
    std::weak_ptr<T> value;
    std::vector<std::weak_ptr<const void>> owners;

    bool is_stale() const {
      return value.expired() ||
             std::ranges::any_of(owners, [](const auto& owner) { return owner.expired(); });
    }
  };

  std::shared_ptr<T> find(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    const auto found = entries_.find(name);
    return found == entries_.end() || found->second.is_stale() ? nullptr : found->second.value.lock();
  }

  Mutex mutex_;
  std::unordered_map<std::string, Entry> entries_;
  std::size_t sweep_at_ = 0;
};

}  // namespace plait
