#include <plait/plait.hpp>

#include "check.hpp"

// It alone is enough for a name from each of the headers of graph programs.
PROGRAM(plait) {
  plait::Graph graph(plait::TileMachine::mk2());
  plait::Program program;
  const plait::Tensor x = graph.variable(plait::DType::float64, {});
  plait::copy(program, plait::add(program, x, 2), x);
  graph.output("x", x);
  plait::Engine engine(graph, program, plait::Options{});
  const plait::Array result = engine.evaluate({}).at("x");
  CHECK(holds(result, {2}));
  CHECK(!plait::version().empty() && !plait::CodeletOptions{}.checked);
  CHECK(throws<plait::Error>([&] { engine.run(1); }));
}
