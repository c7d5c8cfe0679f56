#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "base/memory.hpp"
#include "base/team.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::runtime {

class Executor;
class Workspace;

/// A place in memory that means the same in every Executor of a Plan.
struct Address {
  /// Regions are numbered: none, the state, the arena's other Bags, its scratch, the inputs, the outputs, the
  /// constants.
  static constexpr std::uint32_t kNull = 0;
  static constexpr std::uint32_t kState = 1;
  static constexpr std::uint32_t kArena = 2;
  static constexpr std::uint32_t kScratch = 3;
  static constexpr std::uint32_t kFirstPort = 4;

  std::uint32_t region = kNull;
  std::size_t offset = 0;

  bool operator==(const Address&) const = default;
};

/// The host's end of a stream.
struct Endpoint {
  /// Holds a whole number of transfers. With a callback it holds one.
  std::optional<Array> buffer;
  std::size_t position = 0;  ///< In bytes.
  std::function<void(const Array&)> callback{};
};

/// What a task sees of the Executor that runs it.
class Frame {
 public:
  Frame(std::byte* const* regions, std::byte* local, Endpoint* endpoints)
      : regions_(regions), local_(local), endpoints_(endpoints) {}

  /// The memory at an Address, or null for a default Address.
  template <class T = std::byte>
  T* at(const Address& address) const {
    return reinterpret_cast<T*>(regions_[address.region] + address.offset);
  }

  /// Scratch that belongs to this thread for the length of the task.
  template <class T = std::byte>
  T* local() const {
    return reinterpret_cast<T*>(local_);
  }

  Endpoint& endpoint(std::size_t stream) const { return endpoints_[stream]; }

 private:
  std::byte* const* regions_;
  std::byte* local_;
  Endpoint* endpoints_;
};

using Task = std::function<void(const Frame& frame, std::int64_t index)>;

struct Work {
  double flops = 0;
  double bytes = 0;
};

/// Independent tasks, followed by a barrier. A step of one task runs on the calling thread alone.
struct Step {
  std::string kernel;
  std::int64_t tasks = 1;
  Task run{};
  std::size_t local_bytes = 0;
  /// The step's share of its instruction's flops and bytes.
  double share = 1;
  /// Whether the tasks are users' code, which only a clock can show to be worth more than one thread.
  bool is_opaque = false;
  /// If set, how many tasks there are in this run, which follows from its lengths. `tasks` is then a guide.
  std::function<std::int64_t(const Frame& frame)> count_tasks{};

  // Filled in by the PlanBuilder.
  std::string label{};
  std::string context{};  ///< For error messages; may be empty.
  double flops = 0;
  double bytes = 0;
  /// If the step has lengths: how much of its flops and bytes, which are at capacity, this run does without.
  std::function<Work(const Frame& frame)> spared{};
};

// Control flow is a tree whose leaves are steps, by their positions in the Plan.
struct Node;
using Sequence = std::vector<Node>;

/// One integer or bool in memory.
struct Selector {
  Address address;
  DType dtype;
};

struct Loop {
  std::optional<std::int64_t> count;
  Sequence body;
};

struct Break {
  Selector predicate;
  bool when;
};

struct Switch {
  Selector selector;
  std::vector<std::int64_t> cases;
  std::vector<Sequence> bodies;  ///< One for each case, and one for the rest.
};

struct Node {
  std::variant<std::size_t, Loop, Break, Switch> what;
};

/// Compiled programs: immutable, and shared by any number of Executors.
struct Plan {
  struct Port {
    std::string name;
    ir::Type type;
    std::vector<int> open_axes;  ///< As in ir::Port.
    bool is_updated;             ///< Whether it is an input that is also written.
  };

  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<ir::Stream> streams;

  struct Program {
    Sequence body;
    std::vector<std::size_t> streams;  ///< The streams that the program may use.
  };
  std::vector<Program> programs;
  std::vector<Step> steps;
  /// Run once in each new arena, whose state is zero. They may not touch the ports.
  std::vector<std::function<void(const Frame&)>> initializers;
  struct Constant {
    Buffer buffer;
    std::size_t bytes;
  };
  std::vector<Constant> constants;

  int threads = 1;
  std::shared_ptr<TeamPool> teams;

  // The arena holds the Bags (state first), the scratch that steps share, and each thread's own.
  std::size_t state_bytes = 0;
  std::size_t bag_bytes = 0;
  std::size_t scratch_bytes = 0;
  std::size_t local_bytes = 0;
  std::size_t arena_bytes() const { return bag_bytes + scratch_bytes + local_bytes * threads; }
  /// Only the state outlasts a run, so Executors that take turns can share the rest.
  std::size_t workspace_bytes() const { return arena_bytes() - state_bytes; }

  std::size_t port_bytes = 0;
  std::size_t constant_bytes = 0;

  /// Builds a profile from how often each step has run. It is empty unless the device models a tile machine.
  std::function<TileProfile(std::span<const std::int64_t> runs)> tile_profile;
  /// Empty unless the device has memory of its own, and so its own kind of Executor.
  std::function<std::unique_ptr<Executor>(std::shared_ptr<const Plan>, std::shared_ptr<Workspace>)>
      create_executor;
};

/// A table of the steps, and the memory that they use.
std::string to_string(const Plan& plan);

}  // namespace plait::runtime
