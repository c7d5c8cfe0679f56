#include "base/fail.hpp"
#include "plait/experimental/compile.hpp"
#include "report/dataflow.hpp"
#include "report/measure.hpp"
#include "report/pages.hpp"
#include "report/text.hpp"

namespace plait::report {
namespace {

/// The network as a Module of its own, which can be looked at between the passes.
std::unique_ptr<ir::Module> module_of(const nn::Model& model, const NamedArrays& inputs,
                                      const std::vector<TensorInfo>& not_built_in) {
  Graph graph;
  Program program;
  NamedTensors tensors;
  for (const auto& [name, dtype, shape] : not_built_in) tensors[name] = graph.input(name, dtype, shape);
  for (const auto& [name, array] : inputs) {
    if (!tensors.contains(name)) tensors[name] = graph.constant(array);
  }
  const NamedTensors results = model.append(graph, program, tensors);
  for (const nn::Port& port : model.outputs()) graph.output(port.name, results.at(port.name));
  return ir::lower(graph, program);
}

struct Pictures {
  std::vector<html::Figure> graphs;
  std::vector<html::Figure> arena;
};

Pictures watch_compilation(std::unique_ptr<ir::Module> owned, Options options) {
  const ir::Module& module = *owned;
  Pictures pictures;
  options.after_pass = [&](const PassReport& pass) {
    // What is dead or constant would only be clutter, so the last of these that runs gives the first picture.
    if (pass.name == "widen-float16" || pass.name == "remove-dead-code" || pass.name == "fold-constants")
      pictures.graphs = {draw_dataflow(module, "Before fusion")};
    if (pass.name != "plan-memory") return;
    pictures.graphs.push_back(draw_dataflow(module, "After fusion"));
    pictures.arena = {draw_arena(module)};
  };
  ir::compile(std::move(owned), options);
  return pictures;
}

void add_network(html::Page& page, const nn::Model& model, const NamedArrays& inputs, Engine& engine) {
  const Options& options = model.options();
  const Pictures pictures = watch_compilation(module_of(model, inputs, engine.inputs()), options);
  page.heading("Graph");
  page.paragraph(
      "Data flows down. Green marks inputs and outputs, orange products and convolutions, "
      "blue other arithmetic, and grey movement. Point at an operation to see its instruction.");
  page.figures(pictures.graphs);
  add_steps(page, best_profile(engine), measure_peaks(options));
  page.heading("Arena");
  page.figures(pictures.arena);
  page.paragraph(
      "Each box is a tensor, from the instruction that writes it to the last that reads it. "
      "Boxes overlap where a result is written over its operand, and orange ones are kept from run to run. "
      "Inputs, outputs, weights and scratch lie elsewhere.");
  if (options.device == "model") add_tiles(page, engine.tile_profile());
}

}  // namespace
}  // namespace plait::report

std::string plait::to_html(const nn::Model& model, const NamedArrays& inputs, const PageOptions& options) {
  std::optional<Engine> engine = report::bound_engine(model, inputs);
  html::Facts facts;
  const auto list = [&](const char* kind, const std::vector<nn::Port>& ports) {
    for (const nn::Port& port : ports)
      facts.emplace_back(kind, fmt::format("{}: {}", port.name, to_string(port)));
  };
  list("input", report::fixed_inputs(model, inputs));
  list("output", engine ? report::fixed_outputs(*engine) : model.outputs());
  facts.emplace_back("device", model.options().device);

  html::Page page = report::new_page(options, "Network");
  page.facts(report::with_given(facts, options.facts));
  if (engine) {
    report::add_network(page, model, inputs, *engine);
  } else {
    page.paragraph("The network runs as several plans, so it has no one graph, profile or arena.");
  }
  return page.text();
}
