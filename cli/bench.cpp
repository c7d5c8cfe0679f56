#include <algorithm>
#include <chrono>

#include "base/fail.hpp"
#include "commands.hpp"
#include "network.hpp"
#include "stand_ins.hpp"

namespace plait::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Long enough for the caches to fill and the core's clock to rise.
constexpr double kWarmUpSeconds = 0.2;
constexpr double kMeasureSeconds = 1;
constexpr std::size_t kFewestRuns = 5;
constexpr std::size_t kMostRuns = 10'000;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// The times of runs that take `seconds` in all, shortest first.
std::vector<double> time_runs(Engine& engine, double seconds, std::size_t fewest) {
  std::vector<double> times;
  const Clock::time_point begin = Clock::now();
  while (times.size() < fewest || (times.size() < kMostRuns && seconds_since(begin) < seconds)) {
    const Clock::time_point start = Clock::now();
    engine.run();
    times.push_back(seconds_since(start));
  }
  std::ranges::sort(times);
  return times;
}

}  // namespace

void execute(const Bench& command) {
  Clock::time_point start = Clock::now();
  const nn::Model model(command.model, command.options);
  const double load = seconds_since(start);

  const NamedArrays inputs = inputs_or_stand_ins(model, command, command.shapes);
  start = Clock::now();
  Engine engine = bound_engine(model, inputs);
  const double compile = seconds_since(start);

  time_runs(engine, kWarmUpSeconds, 1);
  const std::vector<double> times = time_runs(engine, kMeasureSeconds, kFewestRuns);
  const double best = times.front();
  const double median = times[times.size() / 2];
  const std::vector<StepProfile> steps = engine.profile();
  const double flops = total_of(steps).flops;

  Table table("<<");
  std::vector<Json> shapes;
  for (const nn::Port& declared : model.inputs()) {
    const nn::Port port = fixed_port(declared.name, declared.dtype, inputs.at(declared.name).shape());
    table.add({"input", fmt::format("{}: {}", port.name, describe(port))});
    shapes.push_back(to_json(port));
  }
  table.add({"load", format_seconds(load)});
  table.add({"compile", format_seconds(compile)});
  table.add({"best", fmt::format("{}, {:.1f} GFLOP/s", format_seconds(best), flops / best / 1e9)});
  table.add({"median", fmt::format("{}, of {} runs", format_seconds(median), times.size())});

  Result result = {table.text(), Json::object({{"inputs", shapes},
                                               {"load_seconds", load},
                                               {"compile_seconds", compile},
                                               {"runs", times.size()},
                                               {"best_seconds", best},
                                               {"median_seconds", median},
                                               {"flops", flops}})};
  report_profile(steps, command.profile, result);
  result.print(command.json);
}

}  // namespace plait::cli
