#include "options.hpp"

#include "base/engine_options.hpp"
#include "definitions.hpp"

namespace plait::python {

void define_options(nb::module_& core) {
  nb::class_<OptionRow>(core, "OptionRow")
      .def_ro("name", &OptionRow::name)
      .def_ro("type", &OptionRow::type)
      .def_ro("help", &OptionRow::help)
      .def_ro("when_unset", &OptionRow::when_unset);
  bind_enum<Math>(core, "Math");
  bind_options(core, "Options", Options{.warn = warn});
}

}  // namespace plait::python
