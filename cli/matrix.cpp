// `inspect` and `bench` on a matrix.
#include "matrix.hpp"
#include "base/element.hpp"
#include "base/fail.hpp"
#include "commands.hpp"
#include "compilation_log.hpp"
#include "pages.hpp"
#include "timing.hpp"

namespace plait::cli {
namespace {

/// A product with ones, ready to run.
Engine compile_product(const sparse::Matrix& matrix, const Options& options) {
  Graph graph;
  Program program;
  const Array x = ones_for(matrix);
  const Tensor y =
      sparse::as_operator(graph, program, matrix)(program, graph.input("x", x.dtype(), x.shape()));
  graph.output("y", y);
  Engine engine(graph, program, options);
  engine.bind_input("x", x);
  engine.bind_output("y", Array::uninitialized(y.dtype(), y.shape()));
  return engine;
}

}  // namespace

Array ones(std::int64_t length, bool is_complex) {
  Array vector = Array::zeros(DType::float64, is_complex ? Shape{length, 2} : Shape{length});
  const std::span elements = vector.mutable_values<double>();
  for (std::size_t i = 0; i < elements.size(); i += vector.shape().size()) elements[i] = 1;
  return vector;
}

std::string summarize(std::int64_t rows, std::int64_t cols, bool is_complex, std::int64_t entries) {
  return fmt::format("{} x {}{}, {} entries", rows, cols, is_complex ? " complex" : "", entries);
}

void inspect_matrix(const Inspect& command) {
  const sparse::Matrix matrix(command.model, DType::float64, command.options);
  Table table("<<");
  table.add({"matrix", summarize(matrix)});
  Json json = Json::object({{"rows", matrix.m()},
                            {"cols", matrix.n()},
                            {"nnz", matrix.n_nonzero_elements()},
                            {"field", matrix.is_complex() ? "complex" : "real"}});
  for (const auto& [name, norm] : {std::pair{"l1_norm", matrix.l1_norm()},
                                   {"linfty_norm", matrix.linfty_norm()},
                                   {"frobenius_norm", matrix.frobenius_norm()}}) {
    table.add({name, fmt::format("{:.10g}", norm)});
    json.set(name, norm);
  }
  table.add({"format", matrix.describe()});
  json.set("format", matrix.describe());
  json.set("bytes", matrix.size_bytes());

  Result result{table.text(), json};
  if (CompilationLog log(command); log.is_wanted())
    log.report(compile_product(matrix, log.options()).describe(), result);
  if (command.html) {
    html::Page page(command.model.filename().string());
    add_matrix(page, matrix);
    write_page(page, *command.html, result);
  }
  result.print(command.json);
}

void bench_matrix(const Bench& command) {
  Times times;
  Clock::time_point start = Clock::now();
  const sparse::Matrix matrix(command.model, DType::float64, command.options);
  times.load = seconds_since(start);
  start = Clock::now();
  Engine engine = compile_product(matrix, command.options);
  times.compile = seconds_since(start);

  times.time_runs([&] { engine.run(); });
  const std::vector<StepProfile> steps = engine.profile();
  const double flops = total_of(steps).flops;

  Table table("<<");
  table.add({"product", summarize(matrix)});
  Result result = times.report(table, Json::object({{"flops", flops}}),
                               fmt::format("{:.1f} GFLOP/s", flops / times.best / 1e9));
  report_profile(steps, command.profile, command.options, result);
  result.print(command.json);
}

}  // namespace plait::cli
