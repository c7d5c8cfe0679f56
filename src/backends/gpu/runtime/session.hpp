#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/runtime/command_list.hpp"
#include "backends/gpu/runtime/workspace.hpp"
#include "runtime/executor.hpp"

namespace plait::gpu {

/// What one Executor has on the device: its state, and where each region lies in the caller's Workspace.
class Session {
 public:
  Session(const runtime::Plan& plan, const DevicePlan& work, Workspace& workspace);

  Queue& queue() { return workspace_->queue(); }
  Staging& staging() { return workspace_->staging(); }
  Location control() const { return workspace_->control(); }
  Location locate(const Pointer& pointer) const;

  /// Finds device memory for the arena, which another Plan may have moved since the last run.
  void enter_workspace();
  /// Finds device memory for the ports that `list` uses, and starts to upload the inputs.
  void take_ports(const CommandList& list, std::span<const runtime::PortMemory> ports);
  /// Starts to download the outputs.
  void return_ports(const CommandList& list, std::span<const runtime::PortMemory> ports);

  /// Releases the callers' memory. The device must be idle.
  void release_ports() { held_ports_.clear(); }

  /// Returns the calls of `steps`, bound to the memory that the ports have now.
  Batch& batch_of(DeviceSteps& steps) const;

 private:
  struct Region {
    Location start{};
    std::weak_ptr<const Memory> bound{};  ///< Its address alone would not show that it was replaced.
    std::int64_t changed_at = 0;
  };

  void place(std::uint32_t region, const std::shared_ptr<Memory>& memory, std::size_t offset = 0);
  void bind(const Launch& launch, std::size_t step, Call& call) const;
  void bind(const DeviceSteps::Member& member, Call& call) const;

  const runtime::Plan* plan_;
  const DevicePlan* work_;
  Workspace* workspace_;
  std::size_t staging_bytes_;
  std::shared_ptr<Memory> state_;
  std::vector<Region> regions_;
  std::vector<std::shared_ptr<Memory>> held_ports_;  // another thread may move a mirrored array
  std::int64_t changes_ = 0;
};

}  // namespace plait::gpu
