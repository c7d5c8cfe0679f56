#include "report/measure.hpp"

#include <algorithm>

namespace plait::report {
namespace {

/// The warm-up is long enough for the caches to fill and the core's clock to rise.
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

RunTimes time_runs(const std::function<void()>& work) {
  sample(work, kWarmUpSeconds, 1);
  std::vector<double> times = sample(work, kMeasureSeconds, kFewestRuns);
  std::ranges::sort(times);
  return {times.front(), times[times.size() / 2], times.size()};
}

void bind_new_outputs(Engine& engine) {
  for (const auto& [name, dtype, shape] : engine.outputs())
    engine.bind_output(name, Array::uninitialized(dtype, shape));
}

std::optional<Engine> bound_engine(const nn::Model& model, const NamedArrays& inputs) {
  std::optional<Engine> engine;
  try {
    engine = model.compile(inputs);
  } catch (const InputError&) {
    model.run(inputs);  // throws again if the fault is real
    if (const auto& warn = model.options().warn)
      warn("the network runs as several plans, so its steps cannot be counted or profiled");
    return std::nullopt;
  }
  for (const TensorInfo& input : engine->inputs()) engine->bind_input(input.name, inputs.at(input.name));
  bind_new_outputs(*engine);
  return engine;
}

std::vector<StepProfile> best_profile(Engine& engine) {
  constexpr int kRuns = 20;
  constexpr double kSeconds = 0.5;
  const Clock::time_point start = Clock::now();
  std::vector<StepProfile> best = engine.profile();  // this run also faults the arena in
  double quickest = total_of(best).seconds;
  for (int run = 1; run < kRuns && (run == 1 || seconds_since(start) < kSeconds); ++run) {
    const std::vector<StepProfile> steps = engine.profile();
    // A network that draws random numbers may take other branches.
    if (!std::ranges::equal(steps, best, {}, &StepProfile::flops, &StepProfile::flops)) continue;
    const double seconds = total_of(steps).seconds;
    for (std::size_t i = 0; i < best.size(); ++i) {
      best[i].seconds = std::min(best[i].seconds, steps[i].seconds);
      if (seconds < quickest) best[i].start = steps[i].start;
    }
    quickest = std::min(quickest, seconds);
  }
  return best;
}

StepProfile total_of(const std::vector<StepProfile>& steps) {
  StepProfile total;
  for (const StepProfile& step : steps) {
    total.seconds += step.seconds;
    total.flops += step.flops;
    total.bytes += step.bytes;
  }
  return total;
}

}  // namespace plait::report
