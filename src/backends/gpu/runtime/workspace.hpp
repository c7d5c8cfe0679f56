#pragma once

#include <map>
#include <memory>

#include "backends/gpu/runtime/work.hpp"
#include "runtime/port_copies.hpp"

namespace plait::gpu {

std::size_t bytes_of_port(const runtime::Plan& plan, std::size_t port);

/// What one caller has on the device, for all the Plans that it runs: the Control block, and memory that
/// grows to the largest need.
class Workspace final : public runtime::PortCopies {
 public:
  static constexpr std::size_t kControlBytes = sizeof(Control) + Control::kSendBufferBytes;

  /// Returns the device's part of `whole`, which is made when it is first asked for.
  static Workspace& of(runtime::Workspace& whole, Device& device);

  explicit Workspace(Device& device);

  Location control() const { return {control_.get()}; }
  std::size_t port_bytes(const runtime::Plan* next) const override;

  // These may replace the memory, so the device must not be using it.
  /// Returns at least `bytes` of memory for the region with that number.
  const std::shared_ptr<Memory>& memory_for(std::uint32_t region, std::size_t bytes);
  void release() override;

 private:
  Device* device_;
  std::shared_ptr<Memory> control_;
  std::map<std::uint32_t, std::shared_ptr<Memory>> regions_;
};

}  // namespace plait::gpu
