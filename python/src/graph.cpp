// Graph, Tensor, compute sets and codelets.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "convert.hpp"
#include "definitions.hpp"
#include "gil.hpp"
#include "plait/plait.hpp"

namespace plait::python {
namespace {

/// The flags, and whether indices are checked.
using CodeletValues = std::pair<std::vector<std::string>, bool>;

void add_codelets(Graph& graph, const nb::bytes& path, const CodeletValues& options) {
  const std::filesystem::path file = to_path(path);
  interruptibly([&] { graph.add_codelets(file, {options.first, options.second}); });
}

void add_codelet_source(Graph& graph, const std::string& source, const CodeletValues& options) {
  interruptibly([&] { graph.add_codelet_source(source, {options.first, options.second}); });
}

void compile_files(const std::vector<nb::bytes>& sources, const nb::bytes& output,
                   const CodeletValues& options) {
  std::vector<std::filesystem::path> files(sources.size());
  std::ranges::transform(sources, files.begin(), to_path);
  const std::filesystem::path output_file = to_path(output);
  interruptibly([&] { compile_codelets(files, output_file, {options.first, options.second}); });
}

nb::list tile_mapping(const Graph& graph, const Tensor& tensor) {
  nb::list tiles;
  for (const std::vector<Interval>& intervals : graph.tile_mapping(tensor)) {
    nb::list tile;
    for (const auto& [begin, end] : intervals) tile.append(nb::make_tuple(begin, end));
    tiles.append(tile);
  }
  return tiles;
}

void define_tensor(nb::module_& core) {
  nb::class_<Tensor>(core, "Tensor")
      .def("dtype", [](const Tensor& tensor) { return to_text(to_string(tensor.dtype())); })
      .def("shape", &Tensor::shape)
      .def("reshape", &Tensor::reshape)
      .def("permute", &Tensor::permute)
      .def("transpose", &Tensor::transpose)
      .def("slice", &Tensor::slice)
      .def("flip", &Tensor::flip)
      .def("broadcast_to", &Tensor::broadcast_to);
  core.def("concat", concat);
}

void define_compute_set(nb::module_& core) {
  using Field = const std::string&;
  nb::class_<VertexRef>(core, "VertexRef")
      .def("connect", nb::overload_cast<Field, const Tensor&>(&VertexRef::connect, nb::const_))
      .def("connect", nb::overload_cast<Field, const std::vector<Tensor>&>(&VertexRef::connect, nb::const_))
      .def("set", [](const VertexRef& vertex, Field field,
                     nb::handle value) { vertex.set(field, borrow_array(value)); })
      .def("set_tile", &VertexRef::set_tile)
      .def("set_cycles", &VertexRef::set_cycles);
  nb::class_<ComputeSet>(core, "ComputeSet").def("add", &ComputeSet::add);
}

}  // namespace

void define_graph(nb::module_& core) {
  define_tensor(core);
  define_compute_set(core);

  nb::class_<Graph>(core, "Graph")
      .def(nb::init<>())
      .def("__init__",
           [](Graph* graph, const MachineValues& machine) {
             new (graph) Graph(std::apply([](auto... members) { return TileMachine{members...}; }, machine));
           })
      .def("machine", [](const Graph& graph) { return to_values(graph.machine()); })
      .def("variable", [](Graph& graph, const std::string& dtype, const Shape& shape,
                          const std::string& name) { return graph.variable(to_dtype(dtype), shape, name); })
      .def("input", [](Graph& graph, const std::string& name, const std::string& dtype,
                       const Shape& shape) { return graph.input(name, to_dtype(dtype), shape); })
      .def("constant",
           [](Graph& graph, nb::handle value, const std::string& name) {
             return graph.constant(borrow_array(value).copy(), name);
           })
      .def("arange", nb::overload_cast<std::int64_t, std::int64_t, std::int64_t>(&Graph::arange))
      .def("output", &Graph::output)
      .def("host_read", &Graph::host_read)
      .def("host_write", &Graph::host_write)
      .def("add_codelets", add_codelets)
      .def("add_codelet_source", add_codelet_source)
      .def("compute_set", &Graph::compute_set)
      .def("set_tile", &Graph::set_tile)
      .def("map_linearly", &Graph::map_linearly)
      .def("tile_mapping", tile_mapping);

  core.def("compile_codelets", compile_files);
  core.def("mk1", [] { return to_values(TileMachine::mk1()); });
}

}  // namespace plait::python
