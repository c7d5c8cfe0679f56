#include "backends/gpu/runtime/executor.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "backends/gpu/runtime/device.hpp"
#include "base/element.hpp"
#include "base/fail.hpp"
#include "ops/function.hpp"

namespace plait::gpu {
namespace {

/// A driver may queue any number of launches, and each takes memory, so the host waits after this many.
constexpr std::size_t kMostLaunchesAhead = 4096;

}  // namespace

Executor::Executor(std::shared_ptr<const runtime::Plan> plan, std::shared_ptr<runtime::Workspace> workspace,
                   std::shared_ptr<const DevicePlan> work)
    : runtime::Executor(std::move(plan), std::move(workspace)), work_(std::move(work)) {}

Executor::~Executor() {
  // In a forked child the driver's threads are gone, and releasing anything would wait for them.
  if (work_->device->is_inherited()) std::ignore = resources_.release();
}

std::string Executor::describe() const {
  const std::string plan = runtime::Executor::describe();
  return replays_ == 0 ? plan : fmt::format("{}graphs replayed: {}\n", plan, replays_.load());
}

void Executor::run(std::size_t program, std::span<const runtime::PortMemory> ports,
                   std::span<runtime::Timing> timings) {
  Driver& driver = work_->device->driver();  // which refuses in a forked child
  if (!resources_)
    resources_ = std::make_unique<Resources>(*plan(), *work_, Workspace::of(workspace(), *work_->device));
  std::optional<CommandList>& list = resources_->lists[2 * program + (timings.empty() ? 0 : 1)];
  if (!list) list.emplace(plan()->programs[program].body, *work_, !timings.empty());

  ChannelPool::Lease lease(work_->device->channels(), driver, session().staging_bytes());
  const Run run = begin_run(session().host_ports(ports), timings);
  try {
    session().begin(lease.channel());
    session().take_ports(*list, ports);
    execute(list->commands, run);
    session().return_ports(*list, ports);
    wait(run);
    if (is_resetting_) session().queue().finish();  // since the next run may have another Queue
  } catch (...) {
    recover();
    session().release_ports();
    throw;
  }
  session().release_ports();
}

bool Executor::execute(Commands& commands, const Run& run) {
  for (Command& command : commands) {
    if (auto* steps = std::get_if<DeviceSteps>(&command.what)) {
      launch(*steps, run);
    } else if (const auto* host = std::get_if<HostStep>(&command.what)) {
      execute_on_host(host->step, run);
    } else if (auto* speculative = std::get_if<SpeculativeLoop>(&command.what)) {
      execute_speculatively(*speculative, run);
    } else if (auto* loop = std::get_if<HostLoop>(&command.what)) {
      for (std::int64_t done = 0; done != loop->count && execute(loop->body, run); ++done) run.poll();
    } else if (auto* choice = std::get_if<HostSwitch>(&command.what)) {
      const std::vector<std::int64_t>& cases = choice->branch->cases;
      execute(choice->bodies[std::ranges::find(cases, fetch(choice->branch->selector, run)) - cases.begin()],
              run);
    } else if (const auto& exit = std::get<runtime::Break>(command.what);
               (fetch(exit.predicate, run) != 0) == exit.when) {
      return false;
    }
  }
  return true;
}

void Executor::launch(DeviceSteps& steps, const Run& run) {
  if (most_send_bytes_ + steps.send_bytes > Control::kSendBufferBytes || launches_ > kMostLaunchesAhead)
    wait(run);
  most_send_bytes_ += steps.send_bytes;
  launches_ += steps.members.size();
  Batch& batch = session().batch_of(steps);
  if (run.timings.empty()) return submit(batch);
  const Clock::time_point start = Clock::now();
  run.note(std::get<std::size_t>(steps.members[0]), start, session().queue().time(batch));
}

void Executor::submit(Batch& batch) {
  const auto [is_replay, failure] = session().queue().run(batch);
  if (is_replay) ++replays_;
  if (failure.empty() || !work_->warn || std::exchange(has_warned_, true)) return;
  work_->warn(
      fmt::format("{} could not record a graph, so kernels are launched one by one, which is slower: {}",
                  work_->device->name(), failure));
}

void Executor::execute_speculatively(SpeculativeLoop& loop, const Run& run) {
  if (most_send_bytes_ > 0) wait(run);
  Batch& batch = session().batch_of(loop.body);
  for (std::int64_t done = 0; done != loop.count;) {
    for (const std::int64_t end = done + loop.burst; done != end && done != loop.count; ++done) {
      most_send_bytes_ += loop.body.send_bytes;
      submit(batch);
    }
    if (wait(run)) return;
  }
}

void Executor::execute_on_host(std::size_t step, const Run& run) {
  const auto& [before, after] = std::get<HostWork>(work_->steps[step]);
  const auto is_input = [&](const Range& range) {
    const std::size_t port = range.address.region - runtime::Address::kFirstPort;
    return port < plan()->inputs.size() && !plan()->inputs[port].is_updated && !session().is_resident(port);
  };
  if (most_send_bytes_ > 0) wait(run);  // buffered sends use the host's arena too, so they go first
  for (const Range& range : before) {
    if (!is_input(range))
      session().staging().download(session().locate(range.address), frame(0).at(range.address), range.bytes);
  }
  if (launches_ > 0 || !before.empty()) wait(run);
  run_step(step, run);
  for (const Range& range : after)
    session().staging().upload(frame(0).at(range.address), session().locate(range.address), range.bytes);
}

std::int64_t Executor::fetch(const runtime::Selector& selector, const Run& run) {
  std::array<std::byte, sizeof(std::int64_t)> value{};
  session().staging().download(session().locate(selector.address), value.data(), size_of(selector.dtype));
  wait(run);
  return load_as<std::int64_t>(selector.dtype, value.data());
}

bool Executor::wait(const Run& run) {
  session().staging().download(session().control(), reinterpret_cast<std::byte*>(&readback_),
                               sizeof(Control) + most_send_bytes_);
  session().staging().finish();
  most_send_bytes_ = launches_ = 0;
  const Control& control = readback_.control;
  is_resetting_ = control.halted != 0 || control.send_bytes != 0;
  if (is_resetting_) session().queue().zero(session().control(), sizeof(Control));
  deliver_sends(run);
  if (control.fault != 0) refuse();
  run.poll();
  return control.halted != 0;
}

void Executor::deliver_sends(const Run& run) {
  const std::byte* const end = readback_.sends.data() + readback_.control.send_bytes;
  for (const std::byte* record = readback_.sends.data(); record < end;) {
    const auto step = load<std::size_t>(record);
    const auto& [range, own_launch] = std::get<BufferedSend>(work_->steps[step]);
    std::memcpy(frame(0).at(range.address), record + sizeof step, range.bytes);
    if (own_launch) {
      run_tasks(plan()->steps[step], true, run);
    } else {
      run_step(step, run);  // which times it, as no launch has
    }
    record += Control::room_for(range.bytes);
  }
}

void Executor::refuse() const {
  const Control& control = readback_.control;
  const auto explain = [&] {
    const auto* launch = std::get_if<Launch>(&work_->steps[control.fault_step]);
    if (launch != nullptr && launch->refuse) launch->refuse(control.fault, control.fault_a, control.fault_b);
    if (control.fault == Control::kBadIndex) ops::refuse_index("indexing", control.fault_a, control.fault_b);
    if (control.fault == Control::kDivisionByZero) fail("integer division by zero");
  };
  const std::string& context = plan()->steps[control.fault_step].context;
  if (context.empty()) {
    explain();
  } else {
    with_context([&] { return context; }, explain);
  }
  throw MachineError(fmt::format("a kernel recorded the unknown fault {}", control.fault));
}

void Executor::recover() noexcept {
  most_send_bytes_ = launches_ = 0;
  session().staging().abandon();
  try {
    session().queue().zero(session().control(), sizeof(Control));
    session().staging().finish();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first error says more, and the next run meets this one
  }
}

}  // namespace plait::gpu
