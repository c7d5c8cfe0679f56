// plait._core: the least that Python needs from C++. The package checks arguments before they come here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <string>

#include "convert.hpp"
#include "definitions.hpp"
#include "gil.hpp"
#include "graph/multiplier.hpp"
#include "plait/plait.hpp"

namespace plait::python {
namespace {

using graph::Multiplier;

/// None unless both are dense, and of one type. A small product takes less time than checks in Python.
nb::object multiply(const Multiplier& multiplier, nb::handle a, nb::handle b, bool a_is_transposed,
                    bool b_is_transposed) {
  const std::optional<Array> left = borrow_if_dense(a);
  const std::optional<Array> right = borrow_if_dense(b);
  if (!left || !right || left->dtype() != right->dtype()) return nb::none();
  return to_python(interruptibly([&] {
    return multiplier.multiply({*left, a_is_transposed}, {*right, b_is_transposed});
  }));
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

  import_numpy();
  define_lock(core);
  define_dlpack(core);
  define_options(core);
  define_graph(core);
  define_program(core);
  define_engine(core);
  define_network(core);
  define_jit(core.def_submodule("jit"));
  define_sparse(core.def_submodule("sparse"));
  define_bp(core.def_submodule("bp"));
  define_decoder(core.def_submodule("bp"));
  define_cluster(core.def_submodule("cluster"));
  define_report(core.def_submodule("report"));

  nb::class_<Multiplier>(core, "Multiplier").def(nb::init<const Options&>()).def("multiply", multiply);

  core.def("devices", [] { return to_list(devices()); });
  core.def("missing_devices", [] { return to_list(missing_devices()); });
  core.def("version", version);
}

}  // namespace
}  // namespace plait::python

NB_MODULE(_core, core) { plait::python::define(core); }
