#include "backends/gpu/runtime/executor.hpp"

#include <algorithm>
#include <cstring>

#include "backends/gpu/runtime/device.hpp"
#include "base/element.hpp"
#include "base/fail.hpp"
#include "ops/function.hpp"

namespace plait::gpu {
namespace {

/// A driver may queue any number, each with memory of its own.
constexpr std::size_t kMostLaunchesAhead = 4096;

}  // namespace

Executor::Executor(std::shared_ptr<const runtime::Plan> plan, std::shared_ptr<runtime::Workspace> workspace,
                   std::shared_ptr<const DevicePlan> work)
    : runtime::Executor(std::move(plan), std::move(workspace)), work_(std::move(work)) {}

Executor::~Executor() {
  // In a forked child the driver's threads are gone, and letting go of anything would wait for them.
  if (work_->device->is_inherited()) std::ignore = resources_.release();
}

void Executor::run(std::size_t program, std::span<const runtime::PortMemory> ports,
                   std::span<runtime::Timing> timings) {
  std::ignore = work_->device->driver();  // which refuses in a forked child
  if (!resources_)
    resources_ = std::make_unique<Resources>(*plan(), *work_, Workspace::of(workspace(), *work_->device));
  session().enter_workspace();
  std::optional<Script>& script = resources_->scripts[2 * program + (timings.empty() ? 0 : 1)];
  if (!script) script.emplace(plan()->programs[program].body, *work_, !timings.empty());

  const Run run = begin_run(ports, timings);
  try {
    session().take_ports(*script, ports);
    play(script->cues, run);
    session().return_ports(*script, ports);
    wait(run);
  } catch (...) {
    recover();
    session().release_ports();
    throw;
  }
  session().release_ports();
}

bool Executor::play(Cues& cues, const Run& run) {
  for (Cue& cue : cues) {
    if (auto* stretch = std::get_if<Stretch>(&cue.what)) {
      launch(*stretch, run);
    } else if (const auto* host = std::get_if<HostStep>(&cue.what)) {
      play_on_host(host->step, run);
    } else if (auto* blind = std::get_if<BlindLoop>(&cue.what)) {
      play_blind(*blind, run);
    } else if (auto* loop = std::get_if<WatchedLoop>(&cue.what)) {
      for (std::int64_t done = 0; done != loop->count && play(loop->body, run); ++done) run.poll();
    } else if (auto* choice = std::get_if<Choice>(&cue.what)) {
      const std::vector<std::int64_t>& cases = choice->branch->cases;
      play(choice->bodies[std::ranges::find(cases, fetch(choice->branch->selector, run)) - cases.begin()],
           run);
    } else if (const auto& exit = std::get<runtime::Break>(cue.what);
               (fetch(exit.predicate, run) != 0) == exit.when) {
      return false;
    }
  }
  return true;
}

void Executor::launch(Stretch& stretch, const Run& run) {
  if (most_mail_ + stretch.mail > Control::kMailBytes || launches_ > kMostLaunchesAhead) wait(run);
  most_mail_ += stretch.mail;
  launches_ += stretch.members.size();
  Batch& batch = session().batch_of(stretch);
  if (run.timings.empty()) return session().queue().run(batch);
  const Clock::time_point start = Clock::now();
  run.note(std::get<std::size_t>(stretch.members[0]), start, session().queue().time(batch));
}

void Executor::play_blind(BlindLoop& loop, const Run& run) {
  if (most_mail_ > 0) wait(run);
  Batch& batch = session().batch_of(loop.body);
  for (std::int64_t done = 0; done != loop.count;) {
    for (const std::int64_t end = done + loop.burst; done != end && done != loop.count; ++done) {
      most_mail_ += loop.body.mail;
      session().queue().run(batch);
    }
    if (wait(run)) return;
  }
}

void Executor::play_on_host(std::size_t step, const Run& run) {
  const auto& [before, after] = std::get<HostWork>(work_->steps[step]);
  const auto is_input = [&](const Range& range) {
    return range.address.region - runtime::Address::kFirstPort < plan()->inputs.size();
  };
  if (most_mail_ > 0) wait(run);  // posts pass through the host's arena too, so they go first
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
  session().staging().download(session().control(), reinterpret_cast<std::byte*>(&inbox_),
                               sizeof(Control) + most_mail_);
  session().staging().finish();
  most_mail_ = launches_ = 0;
  const Control& control = inbox_.control;
  if (control.halted != 0 || control.mail != 0) session().queue().zero(session().control(), sizeof(Control));
  deliver_mail(run);
  if (control.fault != 0) refuse();
  run.poll();
  return control.halted != 0;
}

void Executor::deliver_mail(const Run& run) {
  const std::byte* const end = inbox_.mail.data() + inbox_.control.mail;
  for (const std::byte* letter = inbox_.mail.data(); letter < end;) {
    const auto step = load<std::size_t>(letter);
    const Range& range = std::get<Post>(work_->steps[step]).range;
    std::memcpy(frame(0).at(range.address), letter + sizeof step, range.bytes);
    run_tasks(plan()->steps[step], true, run);
    letter += Control::room_for(range.bytes);
  }
}

void Executor::refuse() const {
  const Control& control = inbox_.control;
  const auto explain = [&] {
    const auto* launch = std::get_if<Launch>(&work_->steps[control.fault_step]);
    if (launch != nullptr && launch->refuse) launch->refuse(control.fault, control.fault_a, control.fault_b);
    if (control.fault == Control::kBadIndex) ops::refuse_index("indexing", control.fault_a, control.fault_b);
    if (control.fault == Control::kDivisionByZero) fail("integer division by zero");
  };
  const std::string& context = plan()->steps[control.fault_step].context;
  context.empty() ? explain() : with_context([&] { return context; }, explain);
  throw MachineError(fmt::format("a kernel recorded the unknown fault {}", control.fault));
}

void Executor::recover() noexcept {
  most_mail_ = launches_ = 0;
  session().staging().abandon();
  try {
    session().queue().zero(session().control(), sizeof(Control));
    session().staging().finish();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the first error says more, and the next run meets this one
  }
}

}  // namespace plait::gpu
