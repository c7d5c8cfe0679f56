#include "timing.hpp"

#include <algorithm>
#include <vector>

namespace plait::cli {
namespace {

/// Long enough for the caches to fill and the core's clock to rise.
constexpr double kWarmUpSeconds = 0.2;
constexpr double kMeasureSeconds = 1;
constexpr std::size_t kFewestRuns = 5;
constexpr std::size_t kMostRuns = 10'000;

std::vector<double> sample(const std::function<void()>& work, double seconds, std::size_t fewest) {
  std::vector<double> times;
  const Clock::time_point begin = Clock::now();
  while (times.size() < fewest || (times.size() < kMostRuns && seconds_since(begin) < seconds)) {
    const Clock::time_point start = Clock::now();
    work();
    times.push_back(seconds_since(start));
  }
  return times;
}

}  // namespace

Times time_runs(const std::function<void()>& work) {
  sample(work, kWarmUpSeconds, 1);
  std::vector<double> times = sample(work, kMeasureSeconds, kFewestRuns);
  std::ranges::sort(times);
  return {times.front(), times[times.size() / 2], times.size()};
}

}  // namespace plait::cli
