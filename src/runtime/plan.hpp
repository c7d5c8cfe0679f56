#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/memory.hpp"
#include "base/team.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::runtime {

/// A place in memory that means the same in every Executor of a Plan.
struct Address {
  /// Regions are numbered: none, the arena's Bags, its scratch, the inputs, the outputs, the constants.
  static constexpr std::uint32_t kNull = 0;
  static constexpr std::uint32_t kArena = 1;
  static constexpr std::uint32_t kScratch = 2;
  static constexpr std::uint32_t kFirstPort = 3;

  std::uint32_t region = kNull;
  std::size_t offset = 0;
};

/// What a task sees of the Executor that runs it.
class Frame {
 public:
  Frame(std::byte* const* regions, std::byte* local) : regions_(regions), local_(local) {}

  /// Null for a default Address.
  template <class T = std::byte>
  T* at(const Address& address) const {
    return reinterpret_cast<T*>(regions_[address.region] + address.offset);
  }

  /// Scratch that belongs to this thread for the length of the task.
  template <class T = std::byte>
  T* local() const {
    return reinterpret_cast<T*>(local_);
  }

 private:
  std::byte* const* regions_;
  std::byte* local_;
};

using Task = std::function<void(const Frame& frame, std::int64_t index)>;

/// Independent tasks, followed by a barrier. A step of one task runs on the calling thread alone.
struct Step {
  std::string kernel;
  std::int64_t tasks = 1;
  Task run{};
  std::size_t local_bytes = 0;
  /// Of its instruction's flops and bytes.
  double share = 1;

  // Filled in by the PlanBuilder.
  std::string label{};
  double flops = 0;
  double bytes = 0;
};

/// A compiled program: immutable, and shared by any number of Executors.
struct Plan {
  struct Port {
    std::string name;
    ir::Type type;
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Step> steps;
  std::vector<Buffer> constants;

  int threads = 1;
  std::shared_ptr<TeamPool> teams;
  bool flush_denormals = false;

  // The arena holds the Bags (state first), the scratch that steps share, and each thread's own.
  std::size_t state_bytes = 0;
  std::size_t bag_bytes = 0;
  std::size_t scratch_bytes = 0;
  std::size_t local_bytes = 0;
  std::size_t arena_bytes() const { return bag_bytes + scratch_bytes + local_bytes * threads; }

  std::size_t constant_bytes = 0;
};

/// A table of the steps, and the memory that they use.
std::string to_string(const Plan& plan);

}  // namespace plait::runtime
