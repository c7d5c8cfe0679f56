#include "base/fail.hpp"
#include "commands.hpp"
#include "network.hpp"
#include "stand_ins.hpp"
#include "timing.hpp"

namespace plait::cli {

void bench_network(const Bench& command) {
  Clock::time_point start = Clock::now();
  const nn::Model model = compilable(load_model(command, command.options));
  const double load = seconds_since(start);

  const NamedArrays inputs = inputs_or_stand_ins(model, command, command.shapes);
  start = Clock::now();
  std::optional<Engine> engine = bound_engine(model, inputs);
  const double compile = seconds_since(start);

  const auto [best, median, runs] = time_runs([&] { engine ? engine->run() : void(model.run(inputs)); });
  const std::vector<StepProfile> steps = engine ? engine->profile() : std::vector<StepProfile>();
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
  table.add(
      {"best", format_seconds(best) + (engine ? fmt::format(", {:.1f} GFLOP/s", flops / best / 1e9) : "")});
  table.add({"median", fmt::format("{}, of {} runs", format_seconds(median), runs)});

  Result result = {table.text(), Json::object({{"inputs", shapes},
                                               {"load_seconds", load},
                                               {"compile_seconds", compile},
                                               {"runs", runs},
                                               {"best_seconds", best},
                                               {"median_seconds", median},
                                               {"flops", engine ? Json(flops) : Json()}})};
  if (engine) report_profile(steps, command.profile, result);
  result.print(command.json);
}

}  // namespace plait::cli
