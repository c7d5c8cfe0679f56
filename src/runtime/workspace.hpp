#pragma once

#include <cstddef>
#include <memory>

#include "base/memory.hpp"

namespace plait::runtime {

/// The memory that a run needs only while it lasts. Executors of any Plans for one device may share it, if
/// they never run at once. The exception is a Plan with vertices, which point into it.
class Workspace {
 public:
  /// What a device with memory of its own adds.
  class DevicePart {
   public:
    virtual ~DevicePart() = default;
    virtual void release() = 0;
  };

  /// At least `bytes`, of no particular content. It grows by `allocate`, and may then move.
  std::byte* host(std::size_t bytes, Buffer (*allocate)(std::size_t)) {
    if (host_ == nullptr || bytes > host_bytes_) {
      host_ = nullptr;  // first, so that the old and the new never coexist
      host_ = allocate(bytes);
      host_bytes_ = bytes;
    }
    return host_.get();
  }

  /// Frees the memory until the next run.
  void release() {
    host_ = nullptr;
    if (device != nullptr) device->release();
  }

  std::shared_ptr<DevicePart> device;

 private:
  Buffer host_;
  std::size_t host_bytes_ = 0;
};

}  // namespace plait::runtime
