#include "runtime/executor.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/fail.hpp"

namespace plait::runtime {

Executor::Executor(std::shared_ptr<const Plan> plan)
    : plan_(std::move(plan)),
      arena_(allocate(plan_->arena_bytes())),
      regions_(Address::kFirstPort + plan_->inputs.size() + plan_->outputs.size()) {
  std::memset(arena_.get(), 0, plan_->state_bytes);
  regions_[Address::kArena] = arena_.get();
  regions_[Address::kScratch] = arena_.get() + plan_->bag_bytes;
  for (const Buffer& constant : plan_->constants) regions_.push_back(constant.get());
}

void Executor::run(std::span<std::byte* const> ports, std::span<double> finish_times) {
  using Clock = std::chrono::steady_clock;
  std::ranges::copy(ports, regions_.begin() + Address::kFirstPort);
  std::byte* const locals = regions_[Address::kScratch] + plan_->scratch_bytes;
  const TeamPool::Lease team(*plan_->teams, plan_->flush_denormals);

  const Clock::time_point start = finish_times.empty() ? Clock::time_point() : Clock::now();
  auto finish_time = finish_times.begin();
  for (const Step& step : plan_->steps) {
    with_label(step.label, [&] {
      team.run(step.tasks, [&](std::int64_t task, int thread) {
        step.run(Frame(regions_.data(), locals + thread * plan_->local_bytes), task);
      });
    });
    if (!finish_times.empty()) *finish_time++ = std::chrono::duration<double>(Clock::now() - start).count();
  }
}

}  // namespace plait::runtime
