#include "runtime/executor.hpp"

#include <algorithm>
#include <cstring>

#include "base/element.hpp"
#include "base/fail.hpp"

namespace plait::runtime {
namespace {

/// An opaque step is timed now and then, and left to one thread while it takes no longer than sharing it
/// would. Shared, the same work takes less, so the limit is lower and the choice does not flap.
constexpr std::int64_t kRunsPerSample = 16;
constexpr double kBriefAlone = 6e-6;
constexpr double kBriefShared = 3e-6;

/// A device's arena may be larger than the host, which touches little of its copy.
auto allocator_for(const Plan& plan) { return plan.create_executor ? reserve_pages : allocate_pages; }

}  // namespace

PortMemory memory_of(const Array& array) {
  return {static_cast<std::byte*>(const_cast<void*>(array.data())), mirror_of(array), space_of(array),
          array.size_bytes()};
}

std::unique_ptr<Executor> Executor::create(std::shared_ptr<const Plan> plan,
                                           std::shared_ptr<Workspace> workspace) {
  if (!plan->create_executor) return std::make_unique<Executor>(std::move(plan), std::move(workspace));
  return plan->create_executor(plan, std::move(workspace));
}

Executor::Executor(std::shared_ptr<const Plan> plan, std::shared_ptr<Workspace> workspace)
    : plan_(std::move(plan)),
      workspace_(std::move(workspace)),
      state_(allocator_for(*plan_)(plan_->state_bytes)),
      regions_(Address::kFirstPort + plan_->inputs.size() + plan_->outputs.size()),
      endpoints_(plan_->streams.size()),
      runs_(plan_->steps.size()),
      is_brief_(plan_->steps.size()) {
  if (!plan_->create_executor) std::memset(state_.get(), 0, plan_->state_bytes);
  regions_[Address::kState] = state_.get();
  enter_workspace();
  for (const Plan::Constant& constant : plan_->constants) regions_.push_back(constant.buffer.get());
  for (const auto& initialize : plan_->initializers) initialize(frame(0));
}

void Executor::enter_workspace() {
  regions_[Address::kArena] = workspace_->host(plan_->workspace_bytes(), allocator_for(*plan_));
  regions_[Address::kScratch] = regions_[Address::kArena] + (plan_->bag_bytes - plan_->state_bytes);
}

void Executor::run(std::size_t program, std::span<const PortMemory> ports, std::span<Timing> timings) {
  for (std::size_t port = 0; port < ports.size(); ++port) {
    if (ports[port].space != nullptr) refuse_elsewhere(*ports[port].space);
    Mirror* mirror = ports[port].mirror;
    if (mirror == nullptr) continue;
    const bool is_input = port < plan_->inputs.size();
    if (is_input) mirror->use_on_host(Mirror::Use::read);
    if (!is_input || plan_->inputs[port].is_updated) mirror->use_on_host(Mirror::Use::write);
  }
  run_sequence(plan_->programs[program].body, begin_run(ports, timings));
}

Executor::Run Executor::begin_run(std::span<const PortMemory> ports, std::span<Timing> timings) {
  enter_workspace();
  std::ranges::transform(ports, regions_.begin() + Address::kFirstPort, &PortMemory::data);
  return {TeamPool::Lease(*plan_->teams), timings, timings.empty() ? Clock::time_point() : Clock::now()};
}

void Executor::Run::note(std::size_t step, Clock::time_point begun, double seconds) const {
  Timing& timing = timings[step];
  if (timing.runs++ == 0) timing.start = std::chrono::duration<double>(begun - start).count();
  timing.seconds += seconds;
}

bool Executor::run_sequence(const Sequence& nodes, const Run& run) {
  for (const Node& node : nodes) {
    if (const auto* step = std::get_if<std::size_t>(&node.what)) {
      run_step(*step, run);
    } else if (const auto* loop = std::get_if<Loop>(&node.what)) {
      for (std::int64_t done = 0; done != loop->count && run_sequence(loop->body, run); ++done) run.poll();
    } else if (const auto* branch = std::get_if<Switch>(&node.what)) {
      const auto chosen = std::ranges::find(branch->cases, read(branch->selector));
      run_sequence(branch->bodies[chosen - branch->cases.begin()], run);
    } else if (const auto& exit = std::get<Break>(node.what); (read(exit.predicate) != 0) == exit.when) {
      return false;
    }
  }
  return true;
}

void Executor::run_step(std::size_t index, const Run& run) {
  const Step& step = plan_->steps[index];
  const bool samples = runs_[index]++ % kRunsPerSample == 0 && step.is_opaque && plan_->threads > 1;
  if (!samples && run.timings.empty()) return run_tasks(step, is_brief_[index], run);

  if (step.spared && !run.timings.empty()) {
    const Work spared = step.spared(frame(0));
    run.timings[index].spared.flops += spared.flops;
    run.timings[index].spared.bytes += spared.bytes;
  }
  const Clock::time_point start = Clock::now();
  run_tasks(step, is_brief_[index], run);
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  if (samples) is_brief_[index] = seconds < (is_brief_[index] ? kBriefAlone : kBriefShared);
  if (!run.timings.empty()) run.note(index, start, seconds);
}

void Executor::run_tasks(const Step& step, bool alone, const Run& run) {
  const auto task = [&](std::int64_t index, int thread) {
    if (thread == 0) run.poll();
    step.run(frame(thread), index);
  };
  const auto all_tasks = [&] {
    const std::int64_t tasks = step.count_tasks ? step.count_tasks(frame(0)) : step.tasks;
    if (!alone && tasks > 0) return run.team.run(tasks, task);
    for (std::int64_t index = 0; index < tasks; ++index) task(index, 0);
  };
  if (step.context.empty()) {
    all_tasks();
  } else {
    with_context([&] { return step.context; }, all_tasks);
  }
}

std::int64_t Executor::read(const Selector& selector) {
  return load_as<std::int64_t>(selector.dtype, frame(0).at(selector.address));
}

Frame Executor::frame(int thread) {
  std::byte* local = regions_[Address::kScratch] + plan_->scratch_bytes + thread * plan_->local_bytes;
  return {regions_.data(), local, endpoints_.data()};
}

}  // namespace plait::runtime
