#include "backends/gpu/runtime/channel.hpp"

#include <bit>

namespace plait::gpu {

ChannelPool::Lease::Lease(ChannelPool& pool) : pool_(&pool) {
  const std::scoped_lock lock(pool.mutex_);
  if (!pool.idle_.empty()) held_.splice(held_.begin(), pool.idle_, pool.idle_.begin());
}

// It delegates, so that a failure here still gives the Channel back: recordings are keyed by its Queue.
ChannelPool::Lease::Lease(ChannelPool& pool, Driver& driver, std::size_t bytes) : Lease(pool) {
  if (held_.empty()) held_.push_back({driver.create_queue()});
  auto& [queue, staging] = channel();
  if (!staging || staging->capacity() < bytes) staging.emplace(driver, *queue, std::bit_ceil(bytes));
}

ChannelPool::Lease::~Lease() {
  const std::scoped_lock lock(pool_->mutex_);
  pool_->idle_.splice(pool_->idle_.begin(), held_);
}

}  // namespace plait::gpu
