#pragma once

#include <vector>

#include "backends/gpu/drivers/driver.hpp"

namespace plait::gpu {

/// Transfers between any host memory and a Queue, through a pinned buffer.
class Staging {
 public:
  /// Up to `capacity` bytes are transferred without a wait.
  Staging(Driver& driver, Queue& queue, std::size_t capacity);

  std::size_t capacity() const { return capacity_; }

  /// `from` may change as soon as this returns.
  void upload(const std::byte* from, Location into, std::size_t bytes);
  /// `into` is filled by the next `finish`.
  void download(Location from, std::byte* into, std::size_t bytes);
  /// Waits for all of the Queue's work.
  void finish();
  /// Forgets the downloads that have not arrived, whose destinations may be gone.
  void abandon() { arrivals_.clear(); }

 private:
  struct Arrival {
    const std::byte* from;
    std::byte* into;
    std::size_t bytes;
  };
  static constexpr std::size_t kMostArrivals = 64;

  /// Calls `transfer(pinned, bytes done, bytes now)` for each piece.
  template <class Transfer>
  void in_pieces(std::size_t bytes, const Transfer& transfer);

  Queue* queue_;
  std::size_t capacity_;
  Buffer pinned_;
  std::size_t used_ = 0;
  std::vector<Arrival> arrivals_;
};

}  // namespace plait::gpu
