#include "timing.hpp"

#include <fmt/format.h>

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

void Times::time_runs(const std::function<void()>& work) {
  sample(work, kWarmUpSeconds, 1);
  std::vector<double> times = sample(work, kMeasureSeconds, kFewestRuns);
  std::ranges::sort(times);
  best = times.front();
  median = times[times.size() / 2];
  runs = times.size();
}

Result Times::report(Table table, Json json, std::string_view rate) const {
  table.add({"load", format_seconds(load)});
  table.add({"compile", format_seconds(compile)});
  table.add({"best", fmt::format("{}{}{}", format_seconds(best), rate.empty() ? "" : ", ", rate)});
  table.add({"median", fmt::format("{}, of {} runs", format_seconds(median), runs)});
  json.set("load_seconds", load);
  json.set("compile_seconds", compile);
  json.set("runs", runs);
  json.set("best_seconds", best);
  json.set("median_seconds", median);
  return {table.text(), json};
}

}  // namespace plait::cli
