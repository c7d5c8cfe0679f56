#include "inputs.hpp"

#include <cmath>
#include <filesystem>
#include <system_error>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "console.hpp"
#include "formats/array_file.hpp"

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

/// Refuses to change any value, except by rounding float64, which NumPy makes by default, to float32.
Array convert_to(DType dtype, const Array& array) {
  const bool may_round = array.dtype() == DType::float64 && dtype == DType::float32;
  Array result = Array::uninitialized(dtype, array.shape());
  visit_dtype(dtype, [&]<class To>() {
    const std::span converted(static_cast<To*>(result.mutable_data()), result.size());
    for (std::int64_t i = 0; i < array.size(); ++i) {
      const auto before = load_as<long double>(array.dtype(), array.data(), i);  // holds every 64-bit integer
      converted[i] = convert<To>(before);
      const auto after = convert<long double>(converted[i]);
      if (after == before || (std::isnan(after) && std::isnan(before))) continue;
      if (may_round && std::isfinite(after)) continue;
      fail("it takes {}, but the file holds {}, and element {} ({}) would change; save the array as {}",
           dtype, array.dtype(), i, static_cast<double>(before), dtype);
    }
  });
  return result;
}

void read_input(const nn::Port& port, const std::string& path, const PictureOptions& options,
                std::size_t max_memory, Inputs& inputs) {
  if (path.empty()) fail("the input '{}' is given an empty path", port.name);
  const std::variant<Array, formats::Picture> file = formats::read_array_file(path);
  const auto where = [&] { return fmt::format("{}: the input '{}'", path, port.name); };
  Array& array = inputs.arrays[port.name];
  if (const auto* picture = std::get_if<formats::Picture>(&file)) {
    const PictureInput fitted =
        with_context(where, [&] { return fit_picture(*picture, port, options, max_memory); });
    array = fitted.array;
    inputs.pictures[port.name] = fmt::format("{}, {}", path, fitted.description);
    return;
  }
  array = std::get<Array>(file);
  if (const DType stored = array.dtype(); stored != port.dtype) {
    array = with_context(where, [&] { return convert_to(port.dtype, array); });
    report("note", fmt::format("{} takes {}; converted from {}", where(), port.dtype, stored));
  }
}

}  // namespace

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

void check_input_memory(double bytes, std::size_t max_memory) {
  if (const std::size_t limit = memory_limit(max_memory); bytes > static_cast<double>(limit)) {
    fail("the inputs need at least {}, which is past the --max-memory of {}",
         format_bytes(convert<std::size_t>(bytes)), format_bytes(limit));
  }
}

Inputs read_inputs(const std::vector<nn::Port>& ports, const NetworkCommand& command,
                   const PictureOptions& options) {
  const std::map<std::string, std::string> paths = assign_to_inputs(ports, command.inputs);
  Inputs inputs;
  for (const nn::Port& port : ports) {
    if (paths.contains(port.name))
      read_input(port, paths.at(port.name), options, command.options.max_memory, inputs);
  }
  return inputs;
}

}  // namespace plait::cli
