// A program of a Plan, regrouped so that the host waits for the device as seldom as it can.
#pragma once

#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "backends/gpu/runtime/work.hpp"

namespace plait::gpu {

/// Neighbouring steps that the device runs with no word from the host.
struct Stretch {
  /// A step, or a Break that halts the device.
  using Member = std::variant<std::size_t, runtime::Break>;

  std::vector<Member> members;
  std::size_t mail = 0;             ///< The most bytes that its posts leave.
  std::set<std::uint32_t> regions;  ///< That it uses.

  // The Executor's.
  Batch batch;
  std::int64_t bound_at = -1;
};

struct Cue;
using Cues = std::vector<Cue>;

struct HostStep {
  std::size_t step;
};

/// A loop whose body is one Stretch with a Break in it. It is launched `burst` iterations at a time.
struct BlindLoop {
  std::optional<std::int64_t> count;
  Stretch body;
  std::int64_t burst;
};

struct WatchedLoop {
  std::optional<std::int64_t> count;
  Cues body;
};

struct Choice {
  const runtime::Switch* branch;
  std::vector<Cues> bodies;
};

struct Cue {
  std::variant<Stretch, HostStep, BlindLoop, WatchedLoop, runtime::Break, Choice> what;
};

struct Script {
  /// If `for_timing`, each Stretch has one step, and no loop is blind.
  Script(const runtime::Sequence& program, const DevicePlan& plan, bool for_timing);

  Cues cues;
  std::set<std::uint32_t> device_regions;  ///< That the device uses, or that cross to it.
  std::set<std::uint32_t> host_regions;    ///< That host steps read.
};

}  // namespace plait::gpu
