#include "base/fail.hpp"
#include "cli/common/network.hpp"
#include "cli/common/output.hpp"
#include "cli/common/subjects.hpp"
#include "plait/html.hpp"

namespace plait::cli {
namespace {

/// The figures that `bench` reports for any kind of file.
struct Measurements {
  double load_seconds = 0;
  double compile_seconds = 0;
  report::RunTimes times{};
  std::optional<std::vector<StepProfile>> steps{};

  void time_runs(Engine& engine) {
    times = report::time_runs([&] { engine.run(); });
    steps = report::best_profile(engine);
  }
  double flops() const { return report::total_of(steps.value()).flops; }
  std::string flop_rate() const {
    return fmt::format(", {:.1f} GFLOP/s", flops() / times.best_seconds / 1e9);
  }
};

/// Calls `work`, and stores how long it took.
template <class Work>
auto timed(double& seconds, const Work& work) {
  const Clock::time_point start = Clock::now();
  auto result = work();
  seconds = seconds_since(start);
  return result;
}

/// Adds the figures to what `table` and `json` say of the work. `rate` follows the best time.
Result report_times(const Bench& command, const Measurements& measured, Table table, Json json,
                    const std::string& rate) {
  const auto& [load, compile, times, steps] = measured;
  table.add({"load", format_seconds(load)});
  table.add({"compile", format_seconds(compile)});
  table.add({"best", format_seconds(times.best_seconds) + rate});
  table.add({"median", fmt::format("{}, of {} runs", format_seconds(times.median_seconds), times.runs)});
  json.set("load_seconds", load);
  json.set("compile_seconds", compile);
  json.set("runs", times.runs);
  json.set("best_seconds", times.best_seconds);
  json.set("median_seconds", times.median_seconds);
  Result result{table.text(), json};
  if (steps) report_profile(*steps, command.profile, command.options, result);
  if (steps && command.html)
    write_page(to_html(*steps, measure_peaks(command.options), {command.model.filename()}), *command.html,
               result);
  return result;
}

Result bench_network(const Bench& command) {
  Measurements measured;
  const nn::Model model =
      timed(measured.load_seconds, [&] { return compilable(load_model(command, command.options)); });
  const NamedArrays inputs = inputs_or_stand_ins(model, command);
  std::optional<Engine> engine =
      timed(measured.compile_seconds, [&] { return report::bound_engine(model, inputs); });
  if (engine) {
    measured.time_runs(*engine);
  } else {
    measured.times = report::time_runs([&] { model.run(inputs); });
  }

  Table table("<<");
  std::vector<Json> ports;
  for (const nn::Port& port : report::fixed_inputs(model, inputs)) {
    table.add({"input", fmt::format("{}: {}", port.name, to_string(port))});
    ports.push_back(to_json(port));
  }
  const Json json = Json::object({{"inputs", ports}, {"flops", engine ? Json(measured.flops()) : Json()}});
  return report_times(command, measured, table, json, engine ? measured.flop_rate() : "");
}

Result bench_matrix(const Bench& command) {
  Measurements measured;
  const sparse::Matrix matrix = timed(
      measured.load_seconds, [&] { return sparse::Matrix(command.model, DType::float64, command.options); });
  Engine engine = timed(measured.compile_seconds, [&] { return compile_product(matrix, command.options); });
  measured.time_runs(engine);

  Table table("<<");
  table.add({"product", report::describe_size(matrix)});
  return report_times(command, measured, table, Json::object({{"flops", measured.flops()}}),
                      measured.flop_rate());
}

Result bench_factor_graph(const Bench& command) {
  const bp::Settings settings{.method = bp::Method::bp, .iterations = 50};
  Measurements measured;
  const bp::FactorGraph graph = timed(measured.load_seconds, [&] { return bp::FactorGraph(command.model); });
  Engine engine =
      timed(measured.compile_seconds, [&] { return compile_inference(graph, settings, command.options); });
  // A contradiction ends a run early.
  const std::int64_t sweeps = engine.evaluate({}).at("iterations").values<std::int64_t>()[0];
  measured.time_runs(engine);
  const double per_sweep =
      measured.times.best_seconds / static_cast<double>(std::max<std::int64_t>(sweeps, 1));

  Table table("<<");
  table.add({"work", fmt::format("marginals by {} sweeps of belief propagation, over {} edges", sweeps,
                                 graph.edge_count())});
  const Json json = Json::object(
      {{"edge_count", graph.edge_count()}, {"iterations", sweeps}, {"sweep_seconds", per_sweep}});
  return report_times(command, measured, table, json, fmt::format(", {} a sweep", format_seconds(per_sweep)));
}

}  // namespace

void execute(const Bench& command) {
  switch (subject_of(command)) {
    case Subject::network: return bench_network(command).print(command.json);
    case Subject::matrix: return bench_matrix(command).print(command.json);
    case Subject::factor_graph: return bench_factor_graph(command).print(command.json);
  }
}

}  // namespace plait::cli
