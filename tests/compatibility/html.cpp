#include <plait/html.hpp>

#include <plait/plait.hpp>

#include "check.hpp"

namespace {

bool has(const std::string& page, const char* text) { return page.find(text) != std::string::npos; }

}  // namespace

PROGRAM(html) {
  const plait::Engine engine(plait::Graph(), plait::Program(), {.device = "model"});
  CHECK(plait::to_html(engine.tile_profile()).find("<html") != std::string::npos);

  const plait::nn::Model model("double.onnx", {.device = "reference"});
  CHECK(
      has(plait::to_html(model, {{"x", plait::Array::from<float>({1, 3}, {1, 2, 3})}}), "y: float32 [1, 3]"));

  const std::vector<plait::StepProfile> steps = {{.kernel = "gemm", .label = "first", .seconds = 2}};
  CHECK(has(plait::to_html(steps, {1e9, 1e9}, {.title = "Mine"}), "<h1>Mine</h1>"));

  const plait::sparse::Matrix matrix("a.mtx");
  CHECK(has(plait::to_html(matrix, {.facts = {{"mesh", "coarse"}}}), "coarse"));
  const auto solution = plait::sparse::Solver(matrix).solve(plait::Array::from<double>({2}, {6, 7}));
  CHECK(has(plait::to_html(matrix, solution, {.seconds = 2, .tolerance = 0.5}), "tolerance 0.5"));

  const plait::bp::FactorGraph graph("rain.bif");
  CHECK(has(plait::to_html(graph), "grass"));
  const plait::bp::Solver solver(graph, {.dtype = plait::DType::float32});
  const std::string page = plait::to_html(
      graph, solver.run(), {.method = solver.method(), .changes = {1, 0.1}, .variables = {{1}}});
  CHECK(has(page, "junction tree") && has(page, "Convergence") && has(page, "0.760000") &&
        !has(page, "0.800000"));
}
