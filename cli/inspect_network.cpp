#include "commands.hpp"
#include "compilation_log.hpp"
#include "network.hpp"
#include "stand_ins.hpp"

namespace plait::cli {
namespace {

Result report_ports(const std::vector<nn::Port>& inputs, const std::vector<nn::Port>& outputs) {
  Table table("<<<");
  const auto list = [&](const char* kind, const std::vector<nn::Port>& ports) {
    std::vector<Json> objects;
    for (const nn::Port& port : ports) {
      table.add({kind, port.name, describe(port)});
      objects.push_back(to_json(port));
    }
    return objects;
  };
  const Json json = Json::object({{"inputs", list("input", inputs)}, {"outputs", list("output", outputs)}});
  return {table.text(), json};
}

/// The ports with the shapes that they have in `engine`.
Result report_ports(const nn::Model& model, const NamedArrays& arrays, const Engine& engine) {
  std::vector<nn::Port> inputs = model.inputs();
  for (nn::Port& port : inputs) port = fixed_port(port.name, port.dtype, arrays.at(port.name).shape());
  std::vector<nn::Port> outputs;
  for (const auto& [name, dtype, shape] : engine.outputs()) outputs.push_back(fixed_port(name, dtype, shape));
  return report_ports(inputs, outputs);
}

}  // namespace

void inspect_network(const Inspect& command) {
  CompilationLog log(command);
  const nn::Model model = load_model(command, log.options());

  if (!log.is_wanted() && command.inputs.empty() && command.shapes.empty()) {
    report_ports(model.inputs(), model.outputs()).print(command.json);
    return;
  }
  const NamedArrays inputs = inputs_or_stand_ins(model, command, command.shapes);
  const Engine engine = compilable(model).compile(inputs);
  Result result = report_ports(model, inputs, engine);
  log.report(engine.describe(), result);
  result.print(command.json);
}

}  // namespace plait::cli
