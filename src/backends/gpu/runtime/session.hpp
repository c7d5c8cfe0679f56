#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/runtime/channel.hpp"
#include "backends/gpu/runtime/command_list.hpp"
#include "backends/gpu/runtime/workspace.hpp"
#include "runtime/executor.hpp"

namespace plait::gpu {

/// What one Executor has on the device: its state, and where each region lies in the caller's Workspace.
class Session {
 public:
  Session(const runtime::Plan& plan, const DevicePlan& work, Workspace& workspace);

  std::size_t staging_bytes() const { return staging_bytes_; }
  /// Starts a run in `channel`. It finds device memory for the arena, which another Plan may have moved, and
  /// the first time it sets up the state.
  void begin(Channel& channel);

  Queue& queue() { return *channel_->queue; }
  Staging& staging() { return channel_->staging.value(); }
  Location control() const { return workspace_->control(); }
  Location locate(const Pointer& pointer) const;

  /// Returns `ports` as host steps see them: with memory of the host in place of any that is on the device.
  std::span<const runtime::PortMemory> host_ports(std::span<const runtime::PortMemory> ports);
  /// Whether the caller has given this run's port on the device.
  bool is_resident(std::size_t port) const { return residents_[port].is_given; }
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

  /// What a port needs when the caller's array is on the device.
  struct Resident {
    bool is_given = false;
    bool is_in_place = false;
    Buffer on_host{};
    /// The last array that was used in place. While it is the same, recordings stay good.
    const std::byte* address = nullptr;
    std::shared_ptr<Memory> view{};
  };

  void take_resident(std::size_t port, const runtime::PortMemory& given);
  void place(std::uint32_t region, const std::shared_ptr<Memory>& memory, std::size_t offset = 0);
  void bind(const Launch& launch, std::size_t step, Call& call) const;
  void bind(const DeviceSteps::Member& member, Call& call) const;

  const runtime::Plan* plan_;
  const DevicePlan* work_;
  Workspace* workspace_;
  Channel* channel_ = nullptr;
  std::size_t staging_bytes_;
  std::shared_ptr<Memory> state_;
  bool has_state_ = false;
  std::vector<Region> regions_;
  std::vector<Resident> residents_;
  std::vector<runtime::PortMemory> host_ports_;
  std::vector<std::shared_ptr<Memory>> held_ports_;  // another thread may move a mirrored array
  std::int64_t changes_ = 0;
};

}  // namespace plait::gpu
