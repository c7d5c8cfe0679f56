#include "base/fail.hpp"
#include "commands.hpp"
#include "network.hpp"
#include "stand_ins.hpp"
#include "timing.hpp"

namespace plait::cli {

void bench_network(const Bench& command) {
  Times times;
  Clock::time_point start = Clock::now();
  const nn::Model model = compilable(load_model(command, command.options));
  times.load = seconds_since(start);

  const NamedArrays inputs = inputs_or_stand_ins(model, command, command.shapes);
  start = Clock::now();
  std::optional<Engine> engine = bound_engine(model, inputs);
  times.compile = seconds_since(start);

  times.time_runs([&] { engine ? engine->run() : void(model.run(inputs)); });
  const std::vector<StepProfile> steps = engine ? engine->profile() : std::vector<StepProfile>();
  const double flops = total_of(steps).flops;

  Table table("<<");
  std::vector<Json> shapes;
  for (const nn::Port& declared : model.inputs()) {
    const nn::Port port = fixed_port(declared.name, declared.dtype, inputs.at(declared.name).shape());
    table.add({"input", fmt::format("{}: {}", port.name, describe(port))});
    shapes.push_back(to_json(port));
  }
  Result result =
      times.report(table, Json::object({{"inputs", shapes}, {"flops", engine ? Json(flops) : Json()}}),
                   engine ? fmt::format("{:.1f} GFLOP/s", flops / times.best / 1e9) : "");
  if (engine) report_profile(steps, command.profile, command.options, result);
  result.print(command.json);
}

}  // namespace plait::cli
