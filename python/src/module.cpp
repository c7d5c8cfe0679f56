// plait._core: the least that Python needs from C++. The package checks arguments before they come here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <string>

#include "convert.hpp"
#include "definitions.hpp"
#include "formats/onnx/onnx_metadata.hpp"
#include "gil.hpp"
#include "graph/multiplier.hpp"
#include "plait/nn.hpp"
#include "plait/plait.hpp"

namespace plait::python {
namespace {

using graph::Multiplier;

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
    described.append(nb::make_tuple(name, describe_shape(port), to_text(to_string(port.dtype))));
  }
  return described;
}

nn::Model load(const nb::bytes& path, const std::optional<nb::bytes>& weights, const Options& options) {
  const std::filesystem::path file = to_path(path);
  const auto weights_file = weights ? std::optional(to_path(*weights)) : std::nullopt;
  const WithoutGil released;
  return weights_file ? nn::Model(file, *weights_file, options) : nn::Model(file, options);
}

/// In the order of the fields of Python's ModelMetadata.
nb::tuple read_onnx_metadata(const nb::bytes& path) {
  const formats::onnx::Metadata metadata = formats::onnx::read_metadata(to_path(path));
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_text(key)] = to_text(value);
  return nb::make_tuple(to_text(metadata.producer_name), to_text(metadata.domain),
                        to_text(metadata.description), to_text(metadata.graph_name),
                        to_text(metadata.graph_description), metadata.version, properties);
}

nb::dict append_network(const nn::Model& model, Graph& graph, Program& program, const nb::dict& inputs) {
  NamedTensors tensors;
  for (const auto [key, tensor] : inputs) {
    const auto name = nb::cast<nb::bytes>(key);
    tensors.emplace(std::string(name.c_str(), name.size()), nb::cast<Tensor>(tensor));
  }
  nb::dict outputs;
  for (const auto& [name, tensor] : without_gil([&] { return model.append(graph, program, tensors); })) {
    outputs[nb::bytes(name.data(), name.size())] = nb::cast(tensor, nb::rv_policy::copy);
  }
  return outputs;
}

nn::StatefulModel make_stateful(const nn::Model& model, const nb::dict& carry) {
  const auto to_string = [](nb::handle name) {
    const auto bytes = nb::cast<nb::bytes>(name);
    return std::string(bytes.c_str(), bytes.size());
  };
  std::map<std::string, std::string> names;
  for (const auto [output, input] : carry) names.emplace(to_string(output), to_string(input));
  return model.stateful(names);
}

nb::object read_input(const nn::Model& model, const nb::bytes& name, const nb::bytes& path,
                      std::optional<double> scale, const std::vector<double>& mean,
                      const std::vector<double>& stddev, bool bgr, const std::optional<Shape>& shape) {
  const std::string input(name.c_str(), name.size());
  const std::filesystem::path file = to_path(path);
  // An array may lie read-only in its file, and Python gets only new arrays.
  return to_numpy_array(without_gil([&] {
    return model.read_input(input, file, {scale, mean, stddev, bgr, shape}).array.copy();
  }));
}

nb::object multiply(const Multiplier& multiplier, nb::handle a, bool a_is_transposed, nb::handle b,
                    bool b_is_transposed) {
  const Multiplier::Factor left{borrow_array(a), a_is_transposed};
  const Multiplier::Factor right{borrow_array(b), b_is_transposed};
  return to_numpy_array(interruptibly([&] { return multiplier.multiply(left, right); }));
}

nb::list to_list(const std::vector<DeviceInfo>& devices) {
  nb::list list;
  for (const DeviceInfo& device : devices)
    list.append(nb::make_tuple(device.name, to_text(device.description)));
  return list;
}

void define(nb::module_& core) {
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // caches and daemon threads rightly hold objects until exit

  define_lock(core);
  define_options(core);
  define_graph(core);
  define_program(core);
  define_engine(core);
  define_jit(core.def_submodule("jit"));
  define_sparse(core.def_submodule("sparse"));
  define_bp(core.def_submodule("bp"));
  define_cluster(core.def_submodule("cluster"));
  define_report(core.def_submodule("report"));

  nb::class_<nn::Model>(core, "Model")
      .def("inputs", [](const nn::Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const nn::Model& model) { return describe(model.outputs()); })
      .def("stateful", make_stateful)
      .def("append", append_network)
      .def("read_input", read_input, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none())
      .def("compile",
           [](const nn::Model& model, const nb::dict& inputs) {
             const NamedArrays borrowed = borrow(inputs);
             return interruptibly([&] { return model.compile(borrowed); });
           })
      .def("run", [](const nn::Model& model, const nb::dict& inputs) {
        return evaluate(inputs, [&](const NamedArrays& arrays) { return model.run(arrays); });
      });

  nb::class_<nn::StatefulModel>(core, "StatefulModel")
      .def("inputs", [](const nn::StatefulModel& model) { return describe(model.inputs()); })
      .def("outputs", [](const nn::StatefulModel& model) { return describe(model.outputs()); })
      .def("reset", &nn::StatefulModel::reset, nb::call_guard<WithoutGil>())
      .def(
          "state",
          [](const nn::StatefulModel& model) { return to_numpy(without_gil([&] { return model.state(); })); })
      .def("run", [](nn::StatefulModel& model, const nb::dict& inputs) {
        return evaluate(inputs, [&](const NamedArrays& arrays) { return model.run(arrays); });
      });

  nb::class_<Multiplier>(core, "Multiplier").def(nb::init<const Options&>()).def("multiply", multiply);

  core.def("load", load, nb::arg(), nb::arg().none(), nb::arg());
  core.def("read_onnx_metadata", read_onnx_metadata);
  core.def("devices", [] { return to_list(devices()); });
  core.def("missing_devices", [] { return to_list(missing_devices()); });
  core.def("version", version);
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, core) { plait::python::define(core); }
