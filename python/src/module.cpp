// plait._core: the least that Python needs from C++. The package checks arguments before they come here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <string>
#include <tuple>

#include "convert.hpp"
#include "gil.hpp"
#include "plait/nn.hpp"
#include "plait/plait.hpp"

namespace plait::python {
namespace {

/// Device, threads, whether math is fast, and the memory limit.
using OptionValues = std::tuple<std::string, int, bool, std::size_t>;

/// The shape in memory, and whether the operand is its transpose.
using MatmulOperand = std::tuple<Shape, bool>;

Options to_options(const OptionValues& values) {
  const auto& [device, threads, fast, max_memory] = values;
  return {.device = device,
          .threads = threads,
          .math = fast ? Math::fast : Math::strict,
          .max_memory = max_memory};
}

/// Calls `run` on the caller's arrays, without the GIL.
template <class Run>
nb::dict evaluate(const nb::dict& inputs, const Run& run) {
  const NamedArrays borrowed = borrow(inputs);
  NamedArrays outputs;
  {
    const WithoutGil released;
    outputs = run(borrowed);
  }
  return to_numpy(outputs);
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
    described.append(nb::make_tuple(name, describe_shape(port), to_text(to_string(port.dtype))));
  }
  return described;
}

nn::Model load(const nb::bytes& path, const OptionValues& options) {
  const std::string file(path.c_str(), path.size());
  const WithoutGil released;
  return nn::Model(file, to_options(options));
}

Engine compile_matmul(const std::string& dtype, const MatmulOperand& a, const MatmulOperand& b,
                      const OptionValues& options) {
  Graph graph;
  Program program;
  const auto input = [&](const std::string& name, const MatmulOperand& operand) {
    const auto& [shape, transposed] = operand;
    const Tensor stored = graph.input(name, to_dtype(dtype), shape);
    return transposed ? stored.transpose() : stored;
  };
  graph.output("product", matmul(program, input("a", a), input("b", b)));
  return {graph, program, to_options(options)};
}

nb::list list_devices() {
  nb::list list;
  for (const DeviceInfo& device : devices())
    list.append(nb::make_tuple(device.name, to_text(device.description)));
  return list;
}

void define(nb::module_& core) {
  nb::register_exception_translator(translate);
  nb::set_leak_warnings(false);  // caches and daemon threads rightly hold objects until exit

  nb::class_<nn::Model>(core, "Model")
      .def("inputs", [](const nn::Model& model) { return describe(model.inputs()); })
      .def("outputs", [](const nn::Model& model) { return describe(model.outputs()); })
      .def("run", [](const nn::Model& model, const nb::dict& inputs) {
        return evaluate(inputs, [&](const NamedArrays& arrays) { return model.run(arrays); });
      });

  nb::class_<Engine>(core, "Engine")
      .def("clone", &Engine::clone, nb::call_guard<WithoutGil>())
      .def("evaluate", [](Engine& engine, const nb::dict& inputs) {
        return evaluate(inputs, [&](const NamedArrays& arrays) { return engine.evaluate(arrays); });
      });

  core.def("load", load);
  core.def("compile_matmul", compile_matmul, nb::call_guard<WithoutGil>());
  core.def("devices", list_devices);
  core.def("version", version);
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, core) { plait::python::define(core); }
