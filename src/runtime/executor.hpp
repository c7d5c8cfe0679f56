#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "base/interruption.hpp"
#include "runtime/mirror.hpp"
#include "runtime/plan.hpp"
#include "runtime/resident.hpp"
#include "runtime/workspace.hpp"

namespace plait::runtime {

/// What one step did in a timed run.
struct Timing {
  double start = 0;  ///< When it first ran, in seconds since the run began.
  double seconds = 0;
  std::int64_t runs = 0;
  Work spared;  ///< As in Step, over all the runs.
};

/// The elements of an input or an output.
struct PortMemory {
  std::byte* data = nullptr;
  Mirror* mirror = nullptr;
  /// If set, `data` is an address there. An input may then have fewer `bytes` than its port; zeros follow.
  const AddressSpace* space = nullptr;
  std::size_t bytes = 0;
};

PortMemory memory_of(const Array& array);

/// Runs a Plan on the host, and holds its state. A device with memory of its own derives from it.
class Executor {
 public:
  /// Makes the kind of Executor that `plan` needs.
  static std::unique_ptr<Executor> create(std::shared_ptr<const Plan> plan,
                                          std::shared_ptr<Workspace> workspace);

  explicit Executor(std::shared_ptr<const Plan> plan,
                    std::shared_ptr<Workspace> workspace = std::make_shared<Workspace>());
  virtual ~Executor() = default;

  const std::shared_ptr<const Plan>& plan() const { return plan_; }
  Endpoint& endpoint(std::size_t stream) { return endpoints_[stream]; }
  /// How often each step has run on the host.
  std::span<const std::int64_t> runs() const { return runs_; }

  /// The Plan's steps and memory, and anything that the device can tell of the runs so far.
  virtual std::string describe() const { return to_string(*plan_); }

  /// Runs a program whose streams are connected. It allocates nothing, unless the Workspace has been
  /// released. `ports` holds the inputs, then the outputs. `timings` is empty, or has an entry for each step.
  virtual void run(std::size_t program, std::span<const PortMemory> ports, std::span<Timing> timings);

 protected:
  using Clock = std::chrono::steady_clock;

  struct Run {
    TeamPool::Lease team;
    std::span<Timing> timings;
    Clock::time_point start;
    Interruption* interruption = Interruption::current();

    /// Throws if the host wants the run to end. Only for the thread that began it.
    void poll() const {
      if (interruption != nullptr) interruption->poll();
    }

    /// Adds to the timing of a step.
    void note(std::size_t step, Clock::time_point begun, double seconds) const;
  };

  Run begin_run(std::span<const PortMemory> ports, std::span<Timing> timings);
  void run_step(std::size_t index, const Run& run);
  void run_tasks(const Step& step, bool alone, const Run& run);
  Frame frame(int thread);
  Workspace& workspace() { return *workspace_; }

 private:
  void enter_workspace();
  /// Returns false if the sequence ended at a Break.
  bool run_sequence(const Sequence& nodes, const Run& run);
  std::int64_t read(const Selector& selector);

  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Workspace> workspace_;
  Buffer state_;
  std::vector<std::byte*> regions_;
  std::vector<Endpoint> endpoints_;
  std::vector<std::int64_t> runs_;
  std::vector<bool> is_brief_;  // of each opaque step, when it was last timed
};

}  // namespace plait::runtime
