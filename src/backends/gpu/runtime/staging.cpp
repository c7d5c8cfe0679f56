#include "backends/gpu/runtime/staging.hpp"

#include <algorithm>
#include <cstring>

namespace plait::gpu {

Staging::Staging(Driver& driver, Queue& queue, std::size_t capacity)
    : queue_(&queue), capacity_(align(capacity)), pinned_(driver.allocate_pinned(capacity_)) {
  arrivals_.reserve(kMostArrivals);
}

template <class Transfer>
void Staging::in_pieces(std::size_t bytes, const Transfer& transfer) {
  // The device takes one piece while the host copies the next.
  constexpr std::size_t kPiece = 1 << 20;
  for (std::size_t done = 0; done < bytes;) {
    if (used_ == capacity_ || arrivals_.size() == kMostArrivals) finish();
    const std::size_t now = std::min({bytes - done, capacity_ - used_, kPiece});
    transfer(pinned_.get() + used_, done, now);
    used_ += align(now);
    done += now;
  }
}

void Staging::upload(const std::byte* from, Location into, std::size_t bytes) {
  in_pieces(bytes, [&](std::byte* pinned, std::size_t done, std::size_t now) {
    std::memcpy(pinned, from + done, now);
    queue_->upload(pinned, {into.memory, into.offset + static_cast<std::int64_t>(done)}, now);
  });
}

void Staging::download(Location from, std::byte* into, std::size_t bytes) {
  in_pieces(bytes, [&](std::byte* pinned, std::size_t done, std::size_t now) {
    queue_->download({from.memory, from.offset + static_cast<std::int64_t>(done)}, pinned, now);
    arrivals_.push_back({pinned, into + done, now});
  });
}

void Staging::finish() {
  queue_->finish();
  for (const auto& [from, into, bytes] : arrivals_) std::memcpy(into, from, bytes);
  arrivals_.clear();
  used_ = 0;
}

}  // namespace plait::gpu
