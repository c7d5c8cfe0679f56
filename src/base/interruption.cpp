#include "base/interruption.hpp"

#include <ctime>
#include <utility>

#include "base/float_mode.hpp"

namespace plait {
namespace {

thread_local Interruption* innermost_interruption = nullptr;

/// This clock is right to a few milliseconds, and several times as quick to read as the steady clock.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
#ifdef CLOCK_MONOTONIC_COARSE
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
  clock_gettime(CLOCK_MONOTONIC, &now);
#endif
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

Interruption::Interruption(void (*check)())
    : check_(check),
      outer_(std::exchange(innermost_interruption, this)),
      due_(coarse_time() + kTimeBetweenChecks) {}

Interruption::~Interruption() { innermost_interruption = outer_; }

Interruption* Interruption::current() { return innermost_interruption; }

void Interruption::poll() {
  if (coarse_time() >= due_) check_now();
}

void Interruption::check_now() {
  const FloatMode mode(/*flush_denormals=*/false);  // the check is the host's code
  check_();
  due_ = coarse_time() + kTimeBetweenChecks;
}

}  // namespace plait
