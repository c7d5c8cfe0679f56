#include "cli/common/subjects.hpp"

#include "base/fail.hpp"
#include "formats/factor_graphs/factor_graph_file.hpp"
#include "formats/matrix_market.hpp"
#include "report/measure.hpp"

namespace plait::cli {

Subject subject_of(const NetworkCommand& command) {
  const std::filesystem::path& path = command.model;
  std::error_code unreadable;
  // A pipe can be read only once.
  constexpr std::size_t kEnough = 128 << 10;
  const std::string beginning =
      is_regular_file(path, unreadable) ? formats::beginning_of(MappedFile(path, kEnough)) : std::string();
  const bool is_matrix = formats::is_matrix_market(path, beginning);
  if (!is_matrix && !formats::is_factor_graph_file(path, beginning)) return Subject::network;
  if (command.weights || !command.inputs.empty() || !command.shapes.empty())
    fail("{}: only a network takes weights, -i or --shape", path.string());
  return is_matrix ? Subject::matrix : Subject::factor_graph;
}

Array ones(std::int64_t length, bool is_complex) {
  Array vector = Array::zeros(DType::float64, is_complex ? Shape{length, 2} : Shape{length});
  const std::span elements = vector.mutable_values<double>();
  for (std::size_t i = 0; i < elements.size(); i += vector.shape().size()) elements[i] = 1;
  return vector;
}

Engine compile_product(const sparse::Matrix& matrix, const Options& options) {
  Graph graph;
  Program program;
  const Array x = ones(matrix.n(), matrix.is_complex());
  const sparse::Operator multiply = sparse::as_operator(graph, program, matrix);
  graph.output("y", multiply(program, graph.input("x", x.dtype(), x.shape())));
  Engine engine(graph, program, options);
  engine.bind_input("x", x);
  report::bind_new_outputs(engine);
  return engine;
}

Engine compile_inference(const bp::FactorGraph& factors, const bp::Settings& settings,
                         const Options& options) {
  Graph graph;
  Program program;
  for (const auto& [name, tensor] : bp::append(graph, program, factors, settings)) graph.output(name, tensor);
  Engine engine(graph, program, options);
  report::bind_new_outputs(engine);
  return engine;
}

}  // namespace plait::cli
