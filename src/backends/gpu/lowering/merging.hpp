#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/gpu/codegen/kernel.hpp"

namespace plait::gpu {

/// Spares `launch` the check of Control::halted, unless `instr` is in a loop.
Launch launch_for(const ir::Instr& instr, Launch launch);

/// Saves launches. The first work-item of a kernel, the carrier, goes on to do the tiny work that follows it:
/// arithmetic on scalars, a small send, and a loop's test.
class LaunchMerger {
 public:
  explicit LaunchMerger(DevicePlan& plan) : plan_(&plan) {}

  /// Comes before each instruction is lowered.
  void begin(const ir::Instr& instr);

  /// Makes the last step the carrier. It launches `groups` of `kernel`, which includes "functions.cl", and
  /// neither faults nor returns early.
  void offer(Kernel kernel, std::int64_t groups);

  /// Returns the carrier if work on `tensors` scalars can follow it, or null. Give it that work with
  /// Kernel::append, and then call `merged`.
  Kernel* carrier_for(std::size_t tensors);
  void merged(const std::string& name);

  /// Merges the last step, if it is a BufferedSend and can be.
  void merge_send();
  /// Merges the test of the next instruction, if it is a Break and can be.
  void merge_break(runtime::PlanBuilder& builder);

  /// Adds to the names of the carriers what they carry.
  void rename_steps(runtime::Plan& plan) const;

 private:
  struct Carrier {
    Kernel kernel;
    std::int64_t groups;
    std::size_t step;
    std::size_t end;  ///< The step after it and its send.
    const ir::Instr* instr;
    bool follows_carrier;
  };

  /// Whether the carrier is followed by the step `next`, and could read `object` for it.
  bool can_read(const ir::Object& object, std::size_t next) const;

  DevicePlan* plan_;
  const ir::Instr* instr_ = nullptr;
  std::optional<Carrier> carrier_;
  std::vector<std::pair<std::size_t, std::string>> names_;
};

}  // namespace plait::gpu
