#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "backends/gpu/runtime/staging.hpp"

namespace plait::gpu {

/// What a run needs only while it lasts, and is dear to make: a Queue, with any handle and workspace of
/// cuBLAS, and pinned memory.
struct Channel {
  std::unique_ptr<Queue> queue;
  std::optional<Staging> staging{};
};

/// A device's Channels. There are as many as runs have overlapped, however many Plans and Engines there are.
class ChannelPool {
 public:
  /// Holds a Channel that can stage `bytes`. Its Queue must be idle when the Lease ends.
  class Lease {
   public:
    Lease(ChannelPool& pool, Driver& driver, std::size_t bytes);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    Channel& channel() { return held_.front(); }

   private:
    explicit Lease(ChannelPool& pool);

    ChannelPool* pool_;
    std::list<Channel> held_;  // a list, so that giving it back allocates nothing
  };

 private:
  std::mutex mutex_;
  std::list<Channel> idle_;  // the latest first, so that a lone caller always gets the same
};

}  // namespace plait::gpu
