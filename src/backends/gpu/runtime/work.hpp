// What each step of a Plan is, on a GPU.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "backends/gpu/drivers/driver.hpp"
#include "runtime/plan.hpp"

namespace plait::gpu {

class Device;

/// Device memory that a kernel takes: a place in the Plan, or a table that is on the device already. By
/// default, null.
struct Pointer {
  Pointer() = default;
  // NOLINTBEGIN(google-explicit-constructor): kernels take either
  Pointer(runtime::Address place) : address(place) {}
  Pointer(std::shared_ptr<const Memory> memory) : table(std::move(memory)) {}
  // NOLINTEND(google-explicit-constructor)

  /// So many bytes further on.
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
  std::string source;  ///< Gives way to `function` when the Plan is finished.
  std::shared_ptr<const Function> function{};
  std::int64_t groups = 1;
  int group_size = 1;
  std::vector<Pointer> pointers{};
  std::vector<std::int64_t> words{};
  /// Throws the error for a fault that this kernel has recorded. If empty, it records only the prelude's.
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
  std::vector<Range> before{};  ///< To bring from the device.
  std::vector<Range> after{};   ///< To send back.
};

/// A send of a few bytes. A kernel leaves them in the Control block, and the step's task runs when the host
/// next looks there, so that a loop can report its progress without waiting.
struct Post {
  Range range;
  Launch launch;
};

using Work = std::variant<Launch, Gemm, HostWork, Post>;

/// What all the Executors of a Plan share.
struct DevicePlan {
  Device* device = nullptr;
  std::vector<Work> steps;
  /// Run once in each new arena.
  std::vector<Launch> initializers;
  /// In the order of the Plan's.
  std::vector<std::shared_ptr<const Memory>> constants;
  /// Raises `Control::halted` if its pointer's byte says so. Only a Plan that has a loop has this.
  Launch halt_if;
  /// Why each of the users' sources that did not build failed, so that none is tried twice.
  std::map<std::string, std::string> refusals;
};

/// The start of the memory through which kernels and the host talk. kernels/prelude.cl has its twin.
struct Control {
  // Values of `fault`. A Launch may give its own meanings to those from the last.
  static constexpr std::int32_t kBadIndex = 1;
  static constexpr std::int32_t kDivisionByZero = 2;
  static constexpr std::int32_t kFirstOwn = 16;

  static constexpr std::size_t kMailBytes = 16 << 10;
  static constexpr std::size_t kLargestPost = 256;

  /// Makes every kernel return at once, so that a loop may be launched past its end.
  std::int32_t halted;
  /// The first fault: its code or 0, the step, and two numbers for the message.
  std::int32_t fault;
  std::int32_t fault_step;
  /// Bytes of the posts that follow: each a 64-bit step number, and its data padded to 8 bytes.
  std::int32_t mail;
  std::int64_t fault_a;
  std::int64_t fault_b;

  static constexpr std::size_t room_for(std::size_t post) { return 8 + (post + 7) / 8 * 8; }
};

}  // namespace plait::gpu
