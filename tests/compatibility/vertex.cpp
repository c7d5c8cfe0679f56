#include <plait/vertex.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

static_assert(plait::MultiVertex::num_workers() == 6 && plait::MultiVertex::numWorkers() == 6);

PROGRAM(vertex) {
  plait::half number = 2049;  // a tie, between 2048 and 2050
  CHECK(sizeof number == 2 && number == 2048 && -number / number == -1);
  number += 4;
  number -= 2;
  number *= 2;
  number /= 4;
  CHECK(number == 1025 && number + number - number * plait::half(1) == 1025);

  plait::Graph graph;
  graph.add_codelets("fields.cpp");
  const plait::Tensor x = graph.constant(plait::Array::from<double>({3}, {1, 2, 3}));
  const plait::Tensor y = graph.variable(plait::DType::int32, {});
  const plait::Tensor sums = graph.variable(plait::DType::float64, {3});
  graph.output("y", y);
  graph.output("sums", sums);

  const plait::ComputeSet set = graph.compute_set();
  set.add("Arithmetic<int>", {{"x", graph.constant(plait::Array::from<int>({}, {9}))}, {"y", y}})
      .set("gain", 3);
  const plait::VertexRef vertex = set.add("WeightedSums", {{"sums", sums}});
  vertex.connect("rows", {x, x.slice(0, 0, 0), x.slice(0, 0, 2)});
  vertex.set("weights", plait::Array::from<double>({3}, {10, 20, 30}));
  plait::Program program;
  plait::execute(program, set);
  const plait::NamedArrays results = plait::Engine(graph, program).evaluate({});
  CHECK(holds<int>(results.at("y"), {7}) && holds(results.at("sums"), {60, -1, 90}));
}
