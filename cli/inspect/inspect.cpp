#include "base/fail.hpp"
#include "cli/common/network.hpp"
#include "cli/common/output.hpp"
#include "cli/common/subjects.hpp"
#include "cli/inspect/compilation_log.hpp"
#include "plait/html.hpp"

namespace plait::cli {
namespace {

Result report_ports(const std::vector<nn::Port>& inputs, const std::vector<nn::Port>& outputs) {
  Table table("<<<");
  const auto list = [&](const char* kind, const std::vector<nn::Port>& ports) {
    std::vector<Json> objects;
    for (const nn::Port& port : ports) {
      table.add({kind, port.name, to_string(port)});
      objects.push_back(to_json(port));
    }
    return objects;
  };
  const Json json = Json::object({{"inputs", list("input", inputs)}, {"outputs", list("output", outputs)}});
  return {table.text(), json};
}

Result inspect_network(const Inspect& command) {
  CompilationLog log(command);
  const nn::Model declared = load_model(command, log.options());
  Result result = report_ports(declared.inputs(), declared.outputs());
  if (!log.is_wanted() && !command.html && command.inputs.empty() && command.shapes.empty()) return result;

  const NamedArrays inputs = inputs_or_stand_ins(declared, command);
  const nn::Model model = compilable(declared);
  // A page can do without an Engine, if the network is several plans.
  const std::optional<Engine> engine =
      command.html && !log.is_wanted() ? report::bound_engine(model, inputs) : model.compile(inputs);
  if (engine) {
    result = report_ports(report::fixed_inputs(model, inputs), report::fixed_outputs(*engine));
    log.report(engine->describe(), result);
  }
  if (command.html) write_page(to_html(model, inputs, {command.model.filename()}), *command.html, result);
  return result;
}

Result inspect_matrix(const Inspect& command) {
  const sparse::Matrix matrix(command.model, DType::float64, command.options);
  Table table("<<");
  table.add({"matrix", report::describe_size(matrix)});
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
  if (command.html) write_page(to_html(matrix, {command.model.filename()}), *command.html, result);
  return result;
}

Result inspect_factor_graph(const Inspect& command) {
  const bp::FactorGraph graph(command.model);
  const bp::ExactCost cost = bp::exact_cost(graph);
  const auto [width, entries, bytes, is_complete] = cost;
  Table table("<<");
  for (const auto& [name, value] : report::describe_graph(graph, cost)) table.add({name, value});
  Result result = {
      table.text(),
      Json::object(
          {{"variable_count", graph.variable_count()},
           {"factor_count", graph.factor_count()},
           {"edge_count", graph.edge_count()},
           {"most_states", report::most_states(graph)},
           {"exact", is_complete ? Json::object({{"width", width}, {"entries", entries}, {"bytes", bytes}})
                                 : Json()}})};
  if (CompilationLog log(command); log.is_wanted())
    log.report(compile_inference(graph, {}, log.options()).describe(), result);
  if (command.html) write_page(to_html(graph, {command.model.filename()}), *command.html, result);
  return result;
}

}  // namespace

void execute(const Inspect& command) {
  switch (subject_of(command)) {
    case Subject::network: return inspect_network(command).print(command.json);
    case Subject::matrix: return inspect_matrix(command).print(command.json);
    case Subject::factor_graph: return inspect_factor_graph(command).print(command.json);
  }
}

}  // namespace plait::cli
