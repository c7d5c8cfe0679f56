// A program of a Plan, regrouped into commands so that the host waits for the device as seldom as it can.
#pragma once

#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "backends/gpu/runtime/work.hpp"

namespace plait::gpu {

/// Consecutive steps that the device runs without synchronising with the host.
struct DeviceSteps {
  /// A step, or a Break that halts the device.
  using Member = std::variant<std::size_t, runtime::Break>;

  std::vector<Member> members;
  std::size_t send_bytes = 0;       ///< The most that these steps append to the send buffer.
  std::set<std::uint32_t> regions;  ///< The memory regions that they use.

  // Session::batch_of keeps the bound calls here, with the version of the regions that they were bound to.
  Batch batch;
  std::int64_t bound_at = -1;
};

struct Command;
using Commands = std::vector<Command>;

struct HostStep {
  std::size_t step;
};

/// A loop whose body has a Break and runs wholly on the device. The host launches `burst` iterations before
/// it looks whether the loop has ended; those past the end return at once.
struct SpeculativeLoop {
  std::optional<std::int64_t> count;
  DeviceSteps body;
  std::int64_t burst;
};

/// Any other loop. The host decides at each iteration whether to go on.
struct HostLoop {
  std::optional<std::int64_t> count;
  Commands body;
};

/// The host reads the selector from the device, and runs one of the bodies.
struct HostSwitch {
  const runtime::Switch* branch;
  std::vector<Commands> bodies;
};

struct Command {
  std::variant<DeviceSteps, HostStep, SpeculativeLoop, HostLoop, runtime::Break, HostSwitch> what;
};

struct CommandList {
  /// If `for_timing`, each DeviceSteps has one step, and no loop is speculative.
  CommandList(const runtime::Sequence& program, const DevicePlan& plan, bool for_timing);

  Commands commands;
  std::set<std::uint32_t> device_regions;  ///< The regions that the device uses, or that are uploaded.
  std::set<std::uint32_t> host_regions;    ///< The regions that host steps read.
};

}  // namespace plait::gpu
