#include <plait/options.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

PROGRAM(options) {
  const plait::Options defaults;
  CHECK(defaults.device == "cpu" && defaults.threads == 0 && !defaults.math && defaults.max_memory == 0);

  plait::Graph graph;
  plait::Program program;
  graph.output("y", plait::neg(program, graph.input("x", plait::DType::float32, {1000})));
  std::vector<plait::PassReport> reports;
  std::string warnings;
  const plait::Engine engine(
      graph, program,
      {.device = "cpu",
       .threads = 1,
       .math = plait::Math::fast,
       .max_memory = 1 << 20,
       .skip_passes = {},
       .after_pass = [&](const plait::PassReport& report) { reports.push_back(report); },
       .warn = [&](const std::string& message) { warnings += message; }});
  CHECK(reports.at(0).name == "lower" && reports[0].seconds >= 0);
  CHECK(reports[0].instructions > 0 && !reports[0].ir.empty() && warnings.empty());
  CHECK(throws<plait::InputError>(
      [&] { plait::Engine(graph, program, {.math = plait::Math::strict, .max_memory = 100}); }));
}
