#include <plait/engine.hpp>

#include <plait/plait.hpp>
#include <sstream>

#include "check.hpp"

using plait::Array;
using plait::DType;

namespace {

Array scalar(double value) { return Array::from<double>({}, {value}); }

}  // namespace

PROGRAM(engine) {
  plait::Graph graph;
  const plait::Tensor total = graph.variable(DType::float64, {});
  graph.host_write("total", total);
  graph.host_read("total", total);
  graph.output("y", total);
  plait::Program add;
  plait::copy(add, plait::add(add, total, graph.input("x", DType::float64, {})), total);
  plait::Program talk;
  plait::receive(talk, "in", total);
  plait::send(talk, total, "out");
  plait::print(talk, "total", total);

  plait::Engine engine(graph, {add, talk});
  const plait::TensorInfo input = engine.inputs().at(0);
  CHECK(input.name == "x" && input.dtype == DType::float64 && input.shape.empty());
  CHECK(engine.outputs().at(0).name == "y" && !engine.describe().empty());

  const Array y = scalar(0);
  engine.bind_input("x", scalar(2));
  engine.bind_output("y", y);
  engine.write("total", scalar(10));
  engine.run();
  CHECK(engine.output_shape("y").empty());
  CHECK(holds(y, {12}) && holds(engine.read("total"), {12}));
  const plait::StepProfile step = engine.profile(0).at(0);
  CHECK(!step.kernel.empty() && step.label.empty() && step.runs == 1 && holds(y, {14}));
  CHECK(step.start >= 0 && step.seconds >= 0 && step.flops >= 0 && step.bytes > 0);

  Array sent;
  std::ostringstream printed;
  engine.connect("in", scalar(7));
  engine.connect("out", [&](const Array& array) { sent = array.copy(); });
  engine.print_to(printed);
  engine.run(1);
  CHECK(holds(sent, {7}) && printed.str().starts_with("total: 7"));

  engine = engine.clone();
  plait::Engine moved = std::move(engine);
  CHECK(holds(moved.evaluate({{"x", scalar(3)}}, 0).at("y"), {3}));
}
