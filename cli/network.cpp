#include "network.hpp"

#include <vector>

#include "base/fail.hpp"
#include "console.hpp"

namespace plait::cli {

nn::Model load_model(const NetworkCommand& command, const Options& options) {
  return command.weights ? nn::Model(command.model, *command.weights, options)
                         : nn::Model(command.model, options);
}

nn::Model compilable(const nn::Model& model) {
  if (model.lacks_weights()) report("note", "no .caffemodel is given; taking random weights");
  return model.with_random_weights();
}

std::string describe(const nn::Port& port) {
  if (!port.shape) return fmt::format("{} of any shape", port.dtype);
  std::vector<std::string> extents;
  for (const auto& [size, symbol] : *port.shape) {
    extents.push_back(size ? std::to_string(*size) : symbol);
    if (extents.back().empty()) extents.back() = '?';
  }
  return fmt::format("{} [{}]", port.dtype, fmt::join(extents, ", "));
}

Json to_json(const nn::Port& port) {
  Json shape;
  if (port.shape) {
    std::vector<Json> extents;
    for (const auto& [size, symbol] : *port.shape) {
      const Json open = symbol.empty() ? Json() : Json(symbol);
      extents.push_back(size ? Json(*size) : open);
    }
    shape = extents;
  }
  return Json::object({{"name", port.name}, {"shape", shape}, {"dtype", to_string(port.dtype)}});
}

nn::Port fixed_port(const std::string& name, DType dtype, const Shape& shape) {
  std::vector<nn::Dim> dims;
  for (const std::int64_t extent : shape) dims.push_back({extent, ""});
  return {name, dtype, dims};
}

std::optional<Engine> single_plan(const nn::Model& model, const NamedArrays& inputs) {
  try {
    return model.compile(inputs);
  } catch (const InputError&) {
    model.run(inputs);  // refuses a real fault again
    report("warning", "the network's shapes depend on its data, so its steps cannot be counted or profiled");
    return std::nullopt;
  }
}

void bind_arrays(Engine& engine, const NamedArrays& inputs) {
  for (const TensorInfo& input : engine.inputs()) engine.bind_input(input.name, inputs.at(input.name));
  for (const auto& [name, dtype, shape] : engine.outputs())
    engine.bind_output(name, Array::uninitialized(dtype, shape));
}

std::optional<Engine> bound_engine(const nn::Model& model, const NamedArrays& inputs) {
  std::optional<Engine> engine = single_plan(model, inputs);
  if (engine) bind_arrays(*engine, inputs);
  return engine;
}

}  // namespace plait::cli
