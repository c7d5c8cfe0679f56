#include "cli/common/network.hpp"

#include <algorithm>
#include <charconv>
#include <system_error>

#include "base/fail.hpp"

namespace plait::cli {
namespace {

std::string list_names(const std::vector<nn::Port>& ports) {
  std::string names;
  for (const nn::Port& port : ports) names += fmt::format("{}'{}'", names.empty() ? "" : ", ", port.name);
  return ports.empty() ? "it has none" : "it has " + names;
}

/// The input that `argument` begins by naming, if any. Names and paths may both hold a '='.
const nn::Port* named_port(const std::vector<nn::Port>& ports, const std::string& argument) {
  const nn::Port* longest = nullptr;
  for (const nn::Port& port : ports) {
    if (!argument.starts_with(port.name + '=')) continue;
    if (longest == nullptr || port.name.size() > longest->name.size()) longest = &port;
  }
  const std::size_t equals = argument.find('=');
  std::error_code ignored;
  if (longest == nullptr && equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
    fail("the model has no input '{}': {}", argument.substr(0, equals), list_names(ports));
  }
  return longest;
}

/// Matches `arguments`, each [NAME=]VALUE, with inputs. Those without a name go to the remaining ports in
/// order.
std::map<std::string, std::string> assign_to_inputs(const std::vector<nn::Port>& ports,
                                                    const std::vector<std::string>& arguments) {
  std::map<std::string, std::string> values;
  std::vector<std::string> unnamed;
  for (const std::string& argument : arguments) {
    const nn::Port* port = named_port(ports, argument);
    if (port == nullptr) {
      unnamed.push_back(argument);
    } else if (!values.emplace(port->name, argument.substr(port->name.size() + 1)).second) {
      fail("the input '{}' is given twice", port->name);
    }
  }
  auto port = ports.begin();
  for (const std::string& value : unnamed) {
    while (port != ports.end() && values.contains(port->name)) ++port;
    if (port == ports.end()) fail("the model has no input left for '{}': {}", value, list_names(ports));
    values[port->name] = value;
  }
  return values;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  for (std::size_t begin = 0, end = 0; end != std::string_view::npos; begin = end + 1) {
    end = text.find('x', begin);
    const std::string_view digits = text.substr(begin, end - begin);
    const auto [stop, error] = std::from_chars(digits.begin(), digits.end(), shape.emplace_back());
    if (error != std::errc() || stop != digits.end() || shape.back() < 0) {
      fail("--shape: '{}' is not a shape such as 1x3x224x224", text);
    }
  }
  return shape;
}

}  // namespace

nn::Model load_model(const NetworkCommand& command, const Options& options) {
  return command.weights ? nn::Model(command.model, *command.weights, options)
                         : nn::Model(command.model, options);
}

nn::Model compilable(const nn::Model& model) {
  if (model.lacks_weights()) notify("note", "no .caffemodel is given; taking random weights");
  return model.with_random_weights();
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

Shapes given_shapes(const nn::Model& model, const NetworkCommand& command, const NamedArrays& arrays) {
  std::vector<nn::Port> ports = model.inputs();
  // A shape without a name is meant for an input that needs one.
  std::ranges::stable_partition(ports, [&](const nn::Port& port) {
    const auto is_open = [](const nn::Dim& dim) { return !dim.size; };
    return !arrays.contains(port.name) && (!port.shape || std::ranges::any_of(*port.shape, is_open));
  });
  Shapes shapes;
  for (const auto& [name, array] : arrays) shapes[name] = array.shape();
  for (const auto& [name, text] : assign_to_inputs(ports, command.shapes)) {
    if (!shapes.emplace(name, parse_shape(text)).second) fail("the input '{}' has both -i and --shape", name);
  }
  return shapes;
}

Inputs read_inputs(const nn::Model& model, const NetworkCommand& command, const nn::PictureOptions& picture,
                   const Shapes& shapes) {
  Inputs inputs;
  for (const auto& [name, path] : assign_to_inputs(model.inputs(), command.inputs)) {
    nn::PictureOptions options = picture;
    if (shapes.contains(name)) options.shape = shapes.at(name);
    const auto [array, is_picture, description] = model.read_input(name, path, options);
    if (is_picture) {
      inputs.pictures[name] = fmt::format("{}, {}", path, description);
    } else if (!description.empty()) {
      notify("note", fmt::format("{}: the input '{}' takes {}; {}", path, name, array.dtype(), description));
    }
    if (options.shape && *options.shape != array.shape()) {
      fail("--shape gives the input '{}' the shape {}, but its file has {}; only a picture can be resized",
           name, *options.shape, array.shape());
    }
    inputs.arrays[name] = array;
  }
  return inputs;
}

}  // namespace plait::cli
