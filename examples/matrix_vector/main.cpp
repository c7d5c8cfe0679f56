// Multiplies a matrix by a vector with a vertex for each row, and asks what that costs on a tile machine.
#include <cstdint>
#include <iostream>
#include <numeric>
#include <plait/plait.hpp>
#include <vector>

namespace {

constexpr std::int64_t kRows = 8;
constexpr std::int64_t kColumns = 100;

/// 1, 2, 3 and so on.
plait::Array counting(const plait::Shape& shape) {
  plait::Array array = plait::Array::uninitialized(plait::DType::float32, shape);
  const auto values = array.mutable_values<float>();
  std::iota(values.begin(), values.end(), 1.0F);
  return array;
}

}  // namespace

int main() try {
  plait::Graph graph(plait::TileMachine{.tiles = 4});
  graph.add_codelets(CODELETS);

  const plait::Tensor matrix = graph.variable(plait::DType::float32, {kRows, kColumns}, "matrix");
  const plait::Tensor x = graph.variable(plait::DType::float32, {kColumns}, "x");
  const plait::Tensor y = graph.variable(plait::DType::float32, {kRows}, "y");
  graph.host_write("matrix", matrix);
  graph.host_write("x", x);

  // A row, its vertex and its result share a tile, so only x travels between tiles.
  graph.map_linearly(x);
  const plait::ComputeSet rows = graph.compute_set("rows");
  for (int i = 0; i < kRows; ++i) {
    const int tile = i % graph.machine().tiles;
    const plait::VertexRef dot = rows.add("Dot", {{"row", matrix[i]}, {"vector", x}, {"product", y[i]}});
    dot.set_tile(tile);
    dot.set_cycles(10 + kColumns);  // to start, and then a multiply-add in each cycle
    graph.set_tile(matrix[i], tile);
    graph.set_tile(y[i], tile);
  }

  plait::Program program;
  execute(program, rows);
  print(program, "y", y);

  // With the default device, "cpu", the tiles and cycles above could be left out.
  plait::Engine engine(graph, program, {.device = "model"});
  engine.write("matrix", counting({kRows, kColumns}));
  engine.write("x", plait::Array::from({kColumns}, std::vector<float>(kColumns, 0.5F)));
  engine.run();
  std::cout << '\n' << engine.tile_profile().summary;
} catch (const plait::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
