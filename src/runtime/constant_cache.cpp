#include "runtime/constant_cache.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace plait::runtime {
namespace {

/// Small constants, such as a folded batch norm's scale, are made anew for each Plan, so the key holds their
/// contents. Weights belong to the model, and are known by their address.
constexpr std::size_t kLargestKeyedByValue = 16 << 10;

}  // namespace

bool ConstantCache::Entry::expired() const {
  return buffer.expired() || std::ranges::any_of(owners, [](const auto& owner) { return owner.expired(); });
}

Buffer ConstantCache::get(std::string recipe, std::span<const ir::Bag* const> sources,
                          const std::function<Buffer()>& make) {
  std::string& key = recipe;
  Entry entry;
  for (const ir::Bag* source : sources) {
    const Array& value = source->value();
    fmt::format_to(std::back_inserter(key), "|{} {}:", value.dtype(), value.size());
    if (value.size_bytes() <= kLargestKeyedByValue) {
      key.append(static_cast<const char*>(value.data()), value.size_bytes());
    } else {
      key += fmt::to_string(value.data());
      entry.owners.emplace_back(value.owner());
    }
  }

  const std::scoped_lock lock(mutex_);
  if (const auto found = entries_.find(key); found != entries_.end()) {
    if (Buffer buffer = found->second.buffer.lock(); !found->second.expired()) return buffer;
  }
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.expired(); });
    sweep_at_ = 2 * entries_.size() + 1;
  }
  Buffer buffer = make();
  entry.buffer = buffer;
  entries_.insert_or_assign(std::move(key), std::move(entry));
  return buffer;
}

}  // namespace plait::runtime
