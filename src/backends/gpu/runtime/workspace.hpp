#pragma once

#include <map>
#include <memory>
#include <optional>

#include "backends/gpu/runtime/staging.hpp"
#include "backends/gpu/runtime/work.hpp"
#include "runtime/workspace.hpp"

namespace plait::gpu {

/// What one caller has on the device, for all the Plans that it runs: a queue, the Control block, and memory
/// that grows to the largest need.
class Workspace final : public runtime::Workspace::DevicePart {
 public:
  static constexpr std::size_t kControlBytes = sizeof(Control) + Control::kSendBufferBytes;

  /// Returns the device's part of `whole`, which is made when it is first asked for.
  static Workspace& of(runtime::Workspace& whole, Device& device);

  explicit Workspace(Device& device);

  Queue& queue() { return *queue_; }
  Staging& staging() { return staging_.value(); }
  Location control() const { return {control_.get()}; }

  // These may replace the memory, so the device must not be using it.
  void reserve_staging(std::size_t bytes);
  /// Returns at least `bytes` of memory for the region with that number.
  const std::shared_ptr<Memory>& memory_for(std::uint32_t region, std::size_t bytes);
  void release() override;

 private:
  struct Allocation {
    std::shared_ptr<Memory> memory;
    std::size_t bytes = 0;
  };

  Device* device_;
  std::unique_ptr<Queue> queue_;
  std::shared_ptr<Memory> control_;
  std::optional<Staging> staging_;
  std::map<std::uint32_t, Allocation> regions_;
};

}  // namespace plait::gpu
