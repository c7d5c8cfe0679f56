// Models and their states. Names and strings from a file are bytes here, since they need not be valid UTF-8.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>

#include "convert.hpp"
#include "definitions.hpp"
#include "plait/nn.hpp"

namespace plait::python {
namespace {

std::string from_bytes(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(text);
  return {bytes.c_str(), bytes.size()};
}

nb::object describe_shape(const nn::Port& port) {
  if (!port.shape) return nb::none();
  nb::list extents;
  for (const nn::Dim& dim : *port.shape) {
    if (dim.size) {
      extents.append(*dim.size);
    } else if (dim.symbol.empty()) {
      extents.append(nb::none());
    } else {
      extents.append(to_text(dim.symbol));
    }
  }
  return nb::tuple(extents);
}

nb::list describe(const std::vector<nn::Port>& ports) {
  nb::list described;
  for (const nn::Port& port : ports) {
    const nb::bytes name(port.name.data(), port.name.size());
    described.append(
        nb::make_tuple(name, describe_shape(port), to_text(to_string(port.dtype)), port.is_text, port.keys));
  }
  return described;
}

nn::Model load(const nb::bytes& path, const std::optional<nb::bytes>& weights, const Options& options) {
  const std::filesystem::path file = to_path(path);
  const auto weights_file = weights ? std::optional(to_path(*weights)) : std::nullopt;
  const WithoutGil released;
  return weights_file ? nn::Model(file, *weights_file, options) : nn::Model(file, options);
}

nn::Model load_bytes(const nb::bytes& content, const nb::bytes& folder, const Options& options) {
  const std::string_view bytes(content.c_str(), content.size());
  const std::filesystem::path path = to_path(folder);
  return without_gil([&] { return nn::Model::from_bytes(bytes, options, path); });
}

nb::list strings_of(const nn::Model& model) {
  nb::list strings;
  for (const std::string& text : model.strings()) strings.append(nb::bytes(text.data(), text.size()));
  return strings;
}

nn::Model with_inputs(const nn::Model& model, const nb::list& initializers) {
  std::vector<std::string> names;
  for (const nb::handle name : initializers) names.push_back(from_bytes(name));
  return without_gil([&] { return model.with_inputs(names); });
}

/// In the order of the fields of Python's ModelMetadata.
nb::tuple metadata_of(const nn::Model& model) {
  const nn::Metadata metadata = model.metadata();
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_text(key)] = to_text(value);
  return nb::make_tuple(to_text(metadata.producer_name), to_text(metadata.domain),
                        to_text(metadata.description), to_text(metadata.graph_name),
                        to_text(metadata.graph_description), metadata.version, properties);
}

nb::dict append_network(const nn::Model& model, Graph& graph, Program& program, const nb::dict& inputs) {
  NamedTensors tensors;
  for (const auto [key, tensor] : inputs) tensors.emplace(from_bytes(key), nb::cast<Tensor>(tensor));
  nb::dict outputs;
  for (const auto& [name, tensor] : without_gil([&] { return model.append(graph, program, tensors); })) {
    outputs[nb::bytes(name.data(), name.size())] = nb::cast(tensor, nb::rv_policy::copy);
  }
  return outputs;
}

nn::StatefulModel make_stateful(const nn::Model& model, const nb::dict& carry) {
  std::map<std::string, std::string> names;
  for (const auto [output, input] : carry) names.emplace(from_bytes(output), from_bytes(input));
  return model.stateful(names);
}

nb::object read_input(const nn::Model& model, const nb::bytes& name, const nb::bytes& path,
                      std::optional<double> scale, const std::vector<double>& mean,
                      const std::vector<double>& stddev, bool bgr, const std::optional<Shape>& shape) {
  const std::string input = from_bytes(name);
  const std::filesystem::path file = to_path(path);
  // An array may lie read-only in its file, and Python gets only new arrays.
  return to_numpy_array(without_gil([&] {
    return model.read_input(input, file, {scale, mean, stddev, bgr, shape}).array.copy();
  }));
}

/// Lets another thread end the runs that have been given it.
struct StopFlag {
  std::atomic<bool> is_set = false;
};

thread_local const StopFlag* stop_flag_of_run = nullptr;

void check_stop_flag() {
  if (stop_flag_of_run != nullptr && stop_flag_of_run->is_set)
    throw InputError("the run was told to terminate");
  check_signals();
}

/// The outputs in order, for inputs that are keyed by str. A small model takes less time than Python does to
/// check its inputs, so this returns None if any is not a dense array of the right type, and the caller then
/// converts them.
nb::object run_network(const nn::Model& model, nb::handle inputs, const StopFlag* stop) {
  if (!PyDict_CheckExact(inputs.ptr())) return nb::none();
  NamedArrays arrays;
  for (const auto [key, value] : nb::borrow<nb::dict>(inputs)) {
    const nb::object name = nb::steal(PyUnicode_AsEncodedString(key.ptr(), nullptr, "surrogateescape"));
    if (!name.is_valid()) PyErr_Clear();
    const std::optional<Array> array = name.is_valid() ? share_if_dense(value) : std::nullopt;
    if (!array) return nb::none();
    arrays.emplace(from_bytes(name), *array);
  }
  for (const nn::Port& port : model.inputs()) {
    if (const auto given = arrays.find(port.name);
        given != arrays.end() && given->second.dtype() != port.dtype)
      return nb::none();
  }
  const NamedArrays results = [&] {
    const auto restore = [](const StopFlag** outer) { stop_flag_of_run = *outer; };
    const StopFlag* outer = std::exchange(stop_flag_of_run, stop);
    const std::unique_ptr<const StopFlag*, decltype(restore)> restoring(&outer, restore);
    Interruption interruption(check_stop_flag);  // NOLINT(misc-const-correctness): polls change it
    return without_gil([&] { return model.run(arrays); });
  }();
  nb::list outputs;
  for (const nn::Port& port : model.outputs()) outputs.append(to_python(results.at(port.name)));
  return outputs;
}

/// A dict for each row of a float32 matrix. Copying one that has the keys is quicker than inserting them.
nb::list to_maps(nb::handle matrix, const nb::tuple& keys) {
  const Array array = borrow_array(matrix);
  const std::span values = array.values<float>();
  nb::dict blank;
  for (const nb::handle key : keys) blank[key] = nb::none();
  nb::list maps;
  for (std::size_t next = 0; !keys.empty() && next + keys.size() <= values.size();) {
    const auto map = nb::steal<nb::dict>(PyDict_Copy(blank.ptr()));
    if (!map.is_valid()) throw nb::python_error();
    for (const nb::handle key : keys) map[key] = nb::float_(static_cast<double>(values[next++]));
    maps.append(map);
  }
  return maps;
}

}  // namespace

void define_network(nb::module_& core) {
  nb::class_<StopFlag>(core, "StopFlag")
      .def(nb::init())
      .def_prop_rw(
          "is_set", [](const StopFlag& flag) { return flag.is_set.load(); },
          [](StopFlag& flag, bool value) { flag.is_set = value; });

  nb::class_<nn::Model>(core, "Model")
      .def("inputs", [](const nn::Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const nn::Model& model) { return describe(model.outputs()); })
      .def("infer_outputs",
           [](const nn::Model& model) {
             return describe(interruptibly([&] { return model.infer_outputs(); }));
           })
      .def("overridable_inputs", [](const nn::Model& model) { return describe(model.overridable_inputs()); })
      .def("with_inputs", with_inputs)
      .def("strings", strings_of)
      .def("metadata", metadata_of)
      .def("stateful", make_stateful)
      .def("append", append_network)
      .def("read_input", read_input, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("compile",
           [](const nn::Model& model, const nb::dict& inputs) {
             const NamedArrays borrowed = borrow(inputs);
             return interruptibly([&] { return model.compile(borrowed); });
           })
      .def("run", run_network, nb::arg().none(), nb::arg().none());

  nb::class_<nn::StatefulModel>(core, "StatefulModel")
      .def("inputs", [](const nn::StatefulModel& model) { return describe(model.inputs()); })
      .def("outputs", [](const nn::StatefulModel& model) { return describe(model.outputs()); })
      .def("reset", &nn::StatefulModel::reset, nb::call_guard<WithoutGil>())
      .def("state",
           [](const nn::StatefulModel& model) {
             return to_python(without_gil([&] { return model.state(); }));
           })
      .def("run", [](nn::StatefulModel& model, const nb::dict& inputs) {
        return evaluate(inputs, [&](const NamedArrays& arrays) { return model.run(arrays); });
      });

  core.def("load", load, nb::arg(), nb::arg().none(), nb::arg());
  core.def("load_bytes", load_bytes);
  core.def("to_maps", to_maps);
}

}  // namespace plait::python
