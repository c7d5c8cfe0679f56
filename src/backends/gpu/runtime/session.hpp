#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backends/gpu/runtime/script.hpp"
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
  /// Finds device memory for the ports that `script` uses, and starts the inputs on their way.
  void take_ports(const Script& script, std::span<const runtime::PortMemory> ports);
  /// Starts the outputs on their way back.
  void return_ports(const Script& script, std::span<const runtime::PortMemory> ports);

  /// Lets go of the callers' memory, once the device is idle.
  void release_ports() { twins_.clear(); }

  /// The calls of `stretch`, on the memory that the ports have now.
  Batch& batch_of(Stretch& stretch) const;

 private:
  struct Region {
    Location start{};
    std::weak_ptr<const Memory> bound{};  ///< Whose address alone would not show that it has been replaced.
    std::int64_t changed_at = 0;
  };

  void place(std::uint32_t region, const std::shared_ptr<Memory>& memory, std::size_t offset = 0);
  void bind(const Launch& launch, std::size_t step, Call& call) const;
  void bind(const Stretch::Member& member, Call& call) const;

  const runtime::Plan* plan_;
  const DevicePlan* work_;
  Workspace* workspace_;
  std::size_t staging_bytes_;
  std::shared_ptr<Memory> state_;
  std::vector<Region> regions_;
  std::vector<std::shared_ptr<Memory>> twins_;  // of mirrored arrays, which another thread may move
  std::int64_t changes_ = 0;
};

}  // namespace plait::gpu
