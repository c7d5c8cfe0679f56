#include <plait/graph.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

using plait::DType;
using plait::Tensor;

namespace {

void views() {
  plait::Graph graph;
  const Tensor x = graph.constant(plait::Array::from<double>({2, 3}, {1, 2, 3, 4, 5, 6}), "x");
  CHECK(x.dtype() == DType::float64 && x.shape() == plait::Shape{2, 3});
  CHECK(x.rank() == 2 && x.dim(-1) == 3 && x.size() == 6);

  const plait::NamedTensors named = {
      {"row", x[-1]},
      {"turned", x.transpose().flatten()},
      {"permuted", x.reshape({-1, 2}).permute(plait::Axes{1, 0})},
      {"sliced", x.slice(1, 0, 3, 2).flip(0)},
      {"joined", plait::concat({x[0][0].broadcast_to({2}), x[1]}, 0)},
      {"given", graph.input("in", DType::float64, {})},
  };
  for (const auto& [name, tensor] : named) graph.output(name, tensor);
  const auto results =
      plait::Engine(graph, plait::Program()).evaluate({{"in", plait::Array::from<double>({}, {8})}});
  CHECK(holds(results.at("row"), {4, 5, 6}) && holds(results.at("turned"), {1, 4, 2, 5, 3, 6}));
  CHECK(holds(results.at("permuted"), {1, 3, 5, 2, 4, 6}) && holds(results.at("sliced"), {4, 6, 1, 3}));
  CHECK(holds(results.at("joined"), {1, 1, 4, 5, 6}) && holds(results.at("given"), {8}));
}

void vertices_on_tiles() {
  plait::Graph graph(plait::TileMachine{.tiles = 2});
  CHECK(graph.machine().tiles == 2);
  const Tensor x = graph.variable(DType::float64, {4}, "x");
  graph.map_linearly(x, 1, 2);
  graph.set_tile(x[3], 0);
  CHECK(graph.tile_mapping(x) == plait::TileMapping{{{0, 2}, {3, 4}}, {{2, 3}}});
  graph.host_write("x", x);
  graph.host_read("x", x);

  graph.add_codelet_source(
      "struct Add : plait::Vertex { plait::InOut<double> x; double k; void compute() { x += k; } };");
  const plait::ComputeSet set = graph.compute_set("adding");
  const plait::VertexRef vertex = set.add("Add");
  vertex.connect("x", x[1]);
  vertex.set("k", 10);
  vertex.set_tile(0);
  vertex.set_cycles(5);
  plait::Program program;
  plait::execute(program, set);
  plait::Engine engine(graph, program, {.device = "model"});
  engine.write("x", plait::Array::from<double>({4}, {1, 2, 3, 4}));
  engine.run();
  CHECK(holds(engine.read("x"), {1, 12, 3, 4}));
}

}  // namespace

PROGRAM(graph) {
  views();
  vertices_on_tiles();
}
