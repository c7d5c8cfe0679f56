// plait._core.jit.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "convert.hpp"
#include "definitions.hpp"
#include "graph/tracing.hpp"

namespace plait::python {
namespace {

using graph::FunctionPlans;

nb::object run_plan(const FunctionPlans& plans, const FunctionPlans::Plan& plan, const nb::list& arrays) {
  std::vector<Array> inputs;
  inputs.reserve(arrays.size());
  for (const nb::handle array : arrays) inputs.push_back(borrow_anywhere(array));
  const auto outputs = interruptibly([&] { return plans.run(plan, inputs); });
  if (!outputs) return nb::none();
  nb::list results;
  for (const Array& output : *outputs) results.append(to_python(output));
  return results;
}

}  // namespace

void define_jit(nb::module_ jit) {
  nb::class_<FunctionPlans::Plan>(jit, "Plan").def("is_dropped", [](const FunctionPlans::Plan& plan) {
    return plan.entry.expired();
  });
  nb::class_<FunctionPlans>(jit, "Plans")
      .def_static("of",
                  [](const Options& options) { return without_gil([&] { return FunctionPlans(options); }); })
      .def("compile",
           [](const FunctionPlans& plans, const Graph& graph, const Program& program) {
             return interruptibly([&] { return plans.compile(graph, program); });
           })
      .def("run", run_plan);

  jit.def("set_label", graph::set_label);
  jit.def("copy_together", graph::copy_together);
  jit.def("position", graph::positions_along);
}

}  // namespace plait::python
