#include <algorithm>
#include <memory>
#include <plait/plait.hpp>

#include "workloads.hpp"

namespace bench {
namespace {

using plait::ComputeSet;
using plait::DType;
using plait::Graph;
using plait::Program;
using plait::Tensor;

constexpr const char* kCodelets = SOURCE_DIR "/bench/graph/codelets.cpp";
constexpr const char* kHeatCodelets = SOURCE_DIR "/examples/heat/codelets.cpp";
constexpr std::int64_t kBandRows = 32;  // as in the example

/// Runs `body` `count` times. The graph names the tensors "start" and "answer" for the host.
Workload repeated(const Graph& graph, std::int64_t count, const Program& body, int threads,
                  const Program& after_loading = {}) {
  Program loop;
  repeat(loop, count, body);
  const auto engine = std::make_shared<plait::Engine>(graph, std::vector{loop, after_loading},
                                                      plait::Options{.threads = threads});
  return {.load =
              [engine](const plait::Array& start) {
                engine->write("start", start);
                engine->run(1);
              },
          .run = [engine] { engine->run(0); },
          .answer = [engine] { return engine->read("answer"); }};
}

Tensor host_variable(Graph& graph, const plait::Shape& shape) {
  Tensor variable = graph.variable(DType::float32, shape);
  graph.host_write("start", variable);
  graph.host_read("answer", variable);
  return variable;
}

ComputeSet diffuse(Graph& graph, const Tensor& before, const Tensor& after) {
  const std::int64_t side = before.dim(0);
  ComputeSet bands = graph.compute_set("diffuse");
  for (std::int64_t begin = 1; begin < side - 1; begin += kBandRows) {
    const std::int64_t end = std::min(begin + kBandRows, side - 1);
    const plait::VertexRef band = bands.add("Diffuse");
    band.connect("before", before.slice(0, begin - 1, end + 1).flatten());
    band.connect("after", after.slice(0, begin, end).flatten());
    band.set("width", side);
  }
  return bands;
}

}  // namespace

Workload many_vertices(std::int64_t size, std::int64_t steps, int threads) {
  Graph graph;
  graph.add_codelets(kCodelets);
  const Tensor in = graph.variable(DType::float32, {size, 4}, "in");
  const Tensor out = graph.variable(DType::float32, {size, 4}, "out");
  graph.host_write("start", in);
  graph.host_read("answer", out);

  const ComputeSet rows = graph.compute_set("rows");
  for (std::int64_t i = 0; i < size; ++i) {
    // Neighbours go to different tiles, so that no two regions of the mapping merge.
    const auto tile = static_cast<int>(i % graph.machine().tiles);
    graph.set_tile(in[i], tile);
    graph.set_tile(out[i], tile);
    rows.add("Double", {{"in", in[i]}, {"out", out[i]}}).set_tile(tile);
  }
  Program body;
  execute(body, rows);
  return repeated(graph, steps, body, threads);
}

Workload repeated_vertex(std::int64_t size, std::int64_t steps, int threads) {
  Graph graph;
  graph.add_codelets(kCodelets);
  const Tensor counters = host_variable(graph, {size});
  const ComputeSet increments = graph.compute_set("increments");
  for (std::int64_t i = 0; i < size; ++i) increments.add("Increment", {{"counter", counters[i]}});
  Program body;
  execute(body, increments);
  return repeated(graph, steps, body, threads);
}

Workload repeated_op(std::int64_t size, std::int64_t steps, int threads) {
  Graph graph;
  const Tensor counters = host_variable(graph, {size});
  Program body;
  copy(body, add(body, counters, 1), counters);
  return repeated(graph, steps, body, threads);
}

Workload plait_stencil(std::int64_t size, std::int64_t steps, int threads) {
  Graph graph;
  graph.add_codelets(kHeatCodelets);
  const Tensor even = host_variable(graph, {size, size});
  const Tensor odd = graph.variable(DType::float32, {size, size});
  Program copy_edges;
  copy(copy_edges, even, odd);
  Program two_steps;
  execute(two_steps, diffuse(graph, even, odd));
  execute(two_steps, diffuse(graph, odd, even));
  return repeated(graph, steps / 2, two_steps, threads, copy_edges);
}

}  // namespace bench
