// The forms that a step of a Plan takes on a GPU.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "backends/gpu/drivers/driver.hpp"
#include "runtime/plan.hpp"

namespace plait::gpu {

class Device;

/// Device memory that a kernel takes: a place in the Plan, or a table that is on the device already. It is
/// null by default.
struct Pointer {
  Pointer() = default;
  // NOLINTBEGIN(google-explicit-constructor): kernels take either
  Pointer(runtime::Address place) : address(place) {}
  Pointer(std::shared_ptr<const Memory> memory) : table(std::move(memory)) {}
  // NOLINTEND(google-explicit-constructor)

  /// Returns a pointer that is `bytes` further on.
  Pointer operator+(std::size_t bytes) const {
    Pointer further = *this;
    further.address.offset += bytes;
    return further;
  }

  runtime::Address address;
  std::shared_ptr<const Memory> table;  ///< If set, only the offset of `address` counts.
};

/// A kernel's parameters are the Control block, the `pointers`, the number of the step, the pointers' offsets
/// in bytes, and the `words`.
struct Launch {
  std::string kernel;
  std::string source;  ///< It is compiled to `function`, and cleared, when the Plan is finished.
  std::shared_ptr<const Function> function{};
  std::int64_t groups = 1;
  int group_size = 1;
  std::vector<Pointer> pointers{};
  std::vector<std::int64_t> words{};
  /// Throws the error for a fault that this kernel has recorded. It is empty if the kernel records only the
  /// faults that kernels/prelude.cl defines.
  std::function<void(std::int32_t code, std::int64_t a, std::int64_t b)> refuse{};
};

struct Gemm {
  GemmShape shape;
  Pointer a, b, c;
};

struct Range {
  runtime::Address address;
  std::size_t bytes;
};

/// A step whose tasks run on the host, in a copy of the arena.
struct HostWork {
  std::vector<Range> before{};  ///< What is downloaded before the step.
  std::vector<Range> after{};   ///< What is uploaded after it.
};

/// A send of a few bytes. A kernel appends them to the send buffer, and the step's task runs when the host
/// next waits for the device. A loop can thus report its progress without synchronising.
struct BufferedSend {
  Range range;
  std::optional<Launch> launch;  ///< Empty if the step before does that too.
};

using Work = std::variant<Launch, Gemm, HostWork, BufferedSend>;

/// What all the Executors of a Plan share.
struct DevicePlan {
  Device* device = nullptr;
  std::function<void(const std::string&)> warn;  ///< As in Options.
  std::vector<Work> steps;
  /// These run once in each new arena.
  std::vector<Launch> initializers;
  /// The Plan's constants, in its order.
  std::vector<std::shared_ptr<const Memory>> constants;
  /// The kernel that sets `Control::halted` when a Break's predicate holds. Only a Plan with a loop has it.
  Launch halt_if;
  /// The Break that follows one of these steps needs no `halt_if`, since their launch does its work.
  std::set<std::size_t> steps_that_halt;
  /// The compiler's error for each user source that failed to build, so that none is tried twice.
  std::map<std::string, std::string> refusals;
};

/// The header of the device memory through which kernels report to the host. The send buffer follows it.
/// kernels/prelude.cl and kernels/codelet.cuh declare the same struct.
struct Control {
  // Values of `fault`. A Launch may define codes of its own, from kFirstOwn upwards.
  static constexpr std::int32_t kBadIndex = 1;
  static constexpr std::int32_t kDivisionByZero = 2;
  static constexpr std::int32_t kFirstOwn = 16;

  static constexpr std::size_t kSendBufferBytes = 16 << 10;
  static constexpr std::size_t kLargestBufferedSend = 256;

  /// While this is set every kernel returns at once, so a loop may be launched past its last iteration.
  std::int32_t halted;
  /// The first fault: its code or 0, the step, and two numbers for the message.
  std::int32_t fault;
  std::int32_t fault_step;
  /// The bytes in use in the send buffer. Each record is a 64-bit step number, then data padded to 8 bytes.
  std::int32_t send_bytes;
  std::int64_t fault_a;
  std::int64_t fault_b;
  /// Set by a kernel that finds `halted` set. One with several groups that may set `halted` itself heeds this
  /// instead, or its first group could stop the others.
  std::int64_t halt_seen;

  static constexpr std::size_t room_for(std::size_t send) { return 8 + (send + 7) / 8 * 8; }
};

}  // namespace plait::gpu
