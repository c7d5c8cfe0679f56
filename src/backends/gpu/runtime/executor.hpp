#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "backends/gpu/runtime/session.hpp"

namespace plait::gpu {

/// Runs a Plan on a device. The base class's arena is the host's copy, which only host steps touch.
class Executor final : public runtime::Executor {
 public:
  Executor(std::shared_ptr<const runtime::Plan> plan, std::shared_ptr<runtime::Workspace> workspace,
           std::shared_ptr<const DevicePlan> work);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() override;

  std::string describe() const override;
  void run(std::size_t program, std::span<const runtime::PortMemory> ports,
           std::span<runtime::Timing> timings) override;

 private:
  struct Resources {
    Resources(const runtime::Plan& plan, const DevicePlan& work, Workspace& workspace)
        : session(plan, work, workspace), lists(2 * plan.programs.size()) {}

    Session session;
    std::vector<std::optional<CommandList>> lists;  // two for each program: one to run, one to time
  };

  /// Returns false if the commands ended at a Break.
  bool execute(Commands& commands, const Run& run);
  void launch(DeviceSteps& steps, const Run& run);
  void submit(Batch& batch);
  void execute_speculatively(SpeculativeLoop& loop, const Run& run);
  void execute_on_host(std::size_t step, const Run& run);
  std::int64_t fetch(const runtime::Selector& selector, const Run& run);

  /// Waits for the device, throws if a kernel met a fault, and delivers the buffered sends. Returns whether
  /// the device had halted.
  bool wait(const Run& run);
  void deliver_sends(const Run& run);
  [[noreturn]] void refuse() const;
  void recover() noexcept;

  Session& session() { return resources_->session; }

  std::shared_ptr<const DevicePlan> work_;
  /// The first run makes these, so that an Engine that is only cloned takes none of the device's memory.
  std::unique_ptr<Resources> resources_;
  struct {
    Control control;
    std::array<std::byte, Control::kSendBufferBytes> sends;
  } readback_{};
  // These count what has been launched since the last wait.
  std::size_t most_send_bytes_ = 0;
  std::size_t launches_ = 0;
  bool is_resetting_ = false;  // whether the last wait has left the Control block to be cleared
  bool has_warned_ = false;
  std::atomic<std::int64_t> replays_ = 0;
};

}  // namespace plait::gpu
