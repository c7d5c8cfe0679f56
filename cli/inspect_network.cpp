#include "base/fail.hpp"
#include "commands.hpp"
#include "compilation_log.hpp"
#include "network.hpp"
#include "pages.hpp"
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

std::vector<nn::Port> shaped_inputs(const nn::Model& model, const NamedArrays& arrays) {
  std::vector<nn::Port> inputs = model.inputs();
  for (nn::Port& port : inputs) port = fixed_port(port.name, port.dtype, arrays.at(port.name).shape());
  return inputs;
}

std::vector<nn::Port> shaped_outputs(const Engine& engine) {
  std::vector<nn::Port> outputs;
  for (const auto& [name, dtype, shape] : engine.outputs()) outputs.push_back(fixed_port(name, dtype, shape));
  return outputs;
}

html::Page page_of(const Inspect& command, const nn::Model& model, const NamedArrays& inputs,
                   std::optional<Engine>& engine) {
  html::Page page(command.model.filename().string());
  html::Facts facts;
  const auto list = [&](const char* kind, const std::vector<nn::Port>& each) {
    for (const nn::Port& port : each)
      facts.emplace_back(kind, fmt::format("{}: {}", port.name, describe(port)));
  };
  list("input", shaped_inputs(model, inputs));
  list("output", engine ? shaped_outputs(*engine) : model.outputs());
  facts.emplace_back("device", command.options.device);
  page.facts(facts);
  if (engine) {
    bind_arrays(*engine, inputs);
    add_network(page, model, inputs, *engine, command.options);
  } else {
    page.paragraph("The network's shapes depend on its data, so it has no one graph, profile or arena.");
  }
  return page;
}

}  // namespace

void inspect_network(const Inspect& command) {
  CompilationLog log(command);
  const nn::Model model = load_model(command, log.options());

  Result result = report_ports(model.inputs(), model.outputs());
  if (!log.is_wanted() && !command.html && command.inputs.empty() && command.shapes.empty())
    return result.print(command.json);

  const NamedArrays inputs = inputs_or_stand_ins(model, command, command.shapes);
  const nn::Model complete = compilable(model);
  // A page can do without an Engine, if the network is several plans.
  std::optional<Engine> engine =
      command.html && !log.is_wanted() ? single_plan(complete, inputs) : complete.compile(inputs);
  if (engine) {
    result = report_ports(shaped_inputs(model, inputs), shaped_outputs(*engine));
    log.report(engine->describe(), result);
  }
  if (command.html) write_page(page_of(command, complete, inputs, engine), *command.html, result);
  result.print(command.json);
}

}  // namespace plait::cli
