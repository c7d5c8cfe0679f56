#include <algorithm>
#include <random>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "base/shape.hpp"
#include "cli/common/network.hpp"

namespace plait::cli {
namespace {

using Symbols = std::map<std::string, std::int64_t>;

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
       to_string(port));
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
    notify("note", fmt::format("the input '{}' is {}; taking {}, which --shape can change", port.name,
                               to_string(port), shape));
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

NamedArrays inputs_or_stand_ins(const nn::Model& model, const NetworkCommand& command) {
  NamedArrays arrays = read_inputs(model, command).arrays;
  const Shapes given = given_shapes(model, command, arrays);
  const Symbols symbols = given_symbols(model.inputs(), given);
  std::vector<TensorInfo> missing;
  double bytes = 0;
  for (const nn::Port& port : model.inputs()) {
    if (arrays.contains(port.name)) continue;
    const Shape shape = given.contains(port.name) ? given.at(port.name) : settle_shape(port, symbols);
    const auto where = [&] { return fmt::format("the input '{}'", port.name); };
    with_context(where, [&] {
      bytes += static_cast<double>(element_count(shape) * size_of(port.dtype));
      if (const std::size_t limit = memory_limit(command.options.max_memory);
          bytes > static_cast<double>(limit)) {
        fail("the inputs need at least {}, which is past the --max-memory of {}",
             format_bytes(convert<std::size_t>(bytes)), format_bytes(limit));
      }
    });
    missing.push_back({port.name, port.dtype, shape});
  }
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): runs must repeat
  for (const auto& [name, dtype, shape] : missing) arrays[name] = random_array(dtype, shape, random);
  return arrays;
}

}  // namespace plait::cli
