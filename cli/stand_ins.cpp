#include "stand_ins.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <random>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "console.hpp"
#include "inputs.hpp"
#include "network.hpp"

namespace plait::cli {
namespace {

using Shapes = std::map<std::string, Shape>;
using Symbols = std::map<std::string, std::int64_t>;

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

/// The shapes of the inputs that the user has given a file or a shape.
Shapes given_shapes(std::vector<nn::Port> ports, const NamedArrays& files,
                    const std::vector<std::string>& arguments) {
  // A shape without a name is meant for an input that needs one.
  std::ranges::stable_partition(ports, [&](const nn::Port& port) {
    const auto is_open = [](const nn::Dim& dim) { return !dim.size; };
    return !files.contains(port.name) && (!port.shape || std::ranges::any_of(*port.shape, is_open));
  });
  Shapes shapes;
  for (const auto& [name, array] : files) shapes[name] = array.shape();
  for (const auto& [name, text] : assign_to_inputs(ports, arguments)) {
    if (!shapes.emplace(name, parse_shape(text)).second) fail("the input '{}' has both -i and --shape", name);
  }
  return shapes;
}

Symbols given_symbols(const std::vector<nn::Port>& ports, const Shapes& shapes) {
  Symbols symbols;
  for (const nn::Port& port : ports) {
    if (!port.shape || !shapes.contains(port.name)) continue;
    const Shape& shape = shapes.at(port.name);
    for (std::size_t axis = 0; axis < std::min(shape.size(), port.shape->size()); ++axis) {
      symbols.emplace((*port.shape)[axis].symbol, shape[axis]);
    }
  }
  symbols.erase("");
  return symbols;
}

[[noreturn]] void ask_for_shape(const nn::Port& port) {
  fail("the input '{0}' is {1}; give its shape with --shape {0}=AxBx..., or a file with -i", port.name,
       describe(port));
}

Shape settle_shape(const nn::Port& port, const Symbols& symbols) {
  if (!port.shape) ask_for_shape(port);
  Shape shape;
  bool assumed = false;
  for (const auto& [size, symbol] : *port.shape) {
    if (size || symbols.contains(symbol)) {
      shape.push_back(size ? *size : symbols.at(symbol));
      continue;
    }
    if (!shape.empty()) ask_for_shape(port);
    shape.push_back(1);
    assumed = true;
  }
  if (assumed) {
    report("note", fmt::format("the input '{}' is {}; taking {}, which --shape can change", port.name,
                               describe(port), shape));
  }
  return shape;
}

/// Floats lie in [0, 1). Integers are 0 or 1, since they are usually indices or masks.
Array random_array(DType dtype, const Shape& shape, std::mt19937& random) {
  Array array = Array::uninitialized(dtype, shape);
  visit_dtype(dtype, [&]<class T>() {
    for (T& value : std::span(static_cast<T*>(array.mutable_data()), array.size())) {
      value = FloatElement<T> ? convert<T>(static_cast<float>(random() >> 8) * 0x1p-24F)
                              : convert<T>(random() & 1);
    }
  });
  return array;
}

}  // namespace

NamedArrays inputs_or_stand_ins(const nn::Model& model, const NetworkCommand& command,
                                const std::vector<std::string>& shapes) {
  NamedArrays arrays = read_inputs(model.inputs(), command, PictureOptions().or_usual_for(model)).arrays;
  const Shapes given = given_shapes(model.inputs(), arrays, shapes);
  const Symbols symbols = given_symbols(model.inputs(), given);
  std::vector<TensorInfo> missing;
  double bytes = 0;
  for (const nn::Port& port : model.inputs()) {
    if (arrays.contains(port.name)) continue;
    const Shape shape = given.contains(port.name) ? given.at(port.name) : settle_shape(port, symbols);
    const auto where = [&] { return fmt::format("the input '{}'", port.name); };
    with_context(where, [&] {
      bytes += static_cast<double>(element_count(shape) * size_of(port.dtype));
      check_input_memory(bytes, command.options.max_memory);
    });
    missing.push_back({port.name, port.dtype, shape});
  }
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): runs must repeat
  for (const auto& [name, dtype, shape] : missing) arrays[name] = random_array(dtype, shape, random);
  return arrays;
}

Inputs read_shaped_inputs(const nn::Model& model, const Run& command) {
  const Shapes shapes = given_shapes(model.inputs(), {}, command.shapes);
  std::vector<nn::Port> ports = model.inputs();
  for (nn::Port& port : ports) {
    if (shapes.contains(port.name)) port = fixed_port(port.name, port.dtype, shapes.at(port.name));
  }
  Inputs inputs = read_inputs(ports, command, command.picture.or_usual_for(model));
  for (const auto& [name, array] : inputs.arrays) {
    if (!shapes.contains(name) || shapes.at(name) == array.shape()) continue;
    fail("--shape gives the input '{}' the shape {}, but its file has {}; only a picture can be resized",
         name, shapes.at(name), array.shape());
  }
  return inputs;
}

}  // namespace plait::cli
