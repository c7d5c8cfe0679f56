// `inspect` and `bench`, on a factor graph.
#include "base/fail.hpp"
#include "commands.hpp"
#include "compilation_log.hpp"
#include "factor_graph.hpp"
#include "pages.hpp"
#include "timing.hpp"

namespace plait::cli {

void inspect_factor_graph(const Inspect& command) {
  const bp::FactorGraph graph(command.model);
  const bp::ExactCost cost = bp::exact_cost(graph);
  const auto [width, entries, bytes, is_complete] = cost;
  const html::Facts facts = describe_graph(graph, cost);
  Table table("<<");
  for (const auto& [name, value] : facts) table.add({name, value});
  Result result = {
      table.text(),
      Json::object(
          {{"variable_count", graph.variable_count()},
           {"factor_count", graph.factor_count()},
           {"edge_count", graph.edge_count()},
           {"most_states", most_states(graph)},
           {"exact", is_complete ? Json::object({{"width", width}, {"entries", entries}, {"bytes", bytes}})
                                 : Json()}})};
  if (CompilationLog log(command); log.is_wanted())
    log.report(compile(graph, {}, log.options()).describe(), result);
  if (command.html) {
    html::Page page(command.model.filename().string());
    add_structure(page, graph, facts, command.model);
    write_page(page, *command.html, result);
  }
  result.print(command.json);
}

void bench_factor_graph(const Bench& command) {
  constexpr std::int64_t kSweeps = 50;
  Times times;
  Clock::time_point start = Clock::now();
  const bp::FactorGraph graph(command.model);
  times.load = seconds_since(start);

  start = Clock::now();
  Engine engine = compile(graph, {.method = bp::Method::bp, .iterations = kSweeps}, command.options);
  times.compile = seconds_since(start);
  // A contradiction ends a run early.
  const std::int64_t sweeps = engine.evaluate({}).at("iterations").values<std::int64_t>()[0];
  times.time_runs([&] { engine.run(); });
  const double per_sweep = times.best / static_cast<double>(std::max<std::int64_t>(sweeps, 1));

  Table table("<<");
  table.add({"work", fmt::format("marginals by {} sweeps of belief propagation, over {} edges", sweeps,
                                 graph.edge_count())});
  Result result = times.report(
      table,
      Json::object(
          {{"edge_count", graph.edge_count()}, {"iterations", sweeps}, {"sweep_seconds", per_sweep}}),
      format_seconds(per_sweep) + " a sweep");
  report_profile(engine.profile(), command.profile, command.options, result);
  result.print(command.json);
}

}  // namespace plait::cli
