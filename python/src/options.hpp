// Binds the libraries' option structs and enumerations from their tables. plait/_options.py is the other
// half.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "base/option_table.hpp"
#include "convert.hpp"

namespace plait::python {

template <NamedEnum Enum>
void bind_enum(nb::module_& module, const char* name) {
  nb::enum_<Enum> bound(module, name);
  for (const auto& entry : enum_names(Enum())) bound.value(entry.name, entry.value);
}

/// What Python is told of one row of a table.
struct OptionRow {
  std::string name;
  /// bool, int, float, str, numpy.dtype or a bound enumeration.
  nb::object type;
  std::string help;
  std::optional<std::string> when_unset;
};

/// Adds a property for the option, and returns the Python type of its values.
template <class Struct, class Row>
nb::object bind_option(nb::class_<Struct>& bound, const Row& row) {
  using Type = Row::Type;
  if constexpr (std::is_same_v<Type, DType>) {
    bound.def_prop_rw(
        row.name, [row](const Struct& values) { return row.text_in(values); },
        [row](Struct& values, const std::string& name) { values.*row.field = to_dtype(name); });
    return nb::module_::import_("numpy").attr("dtype");
  } else {
    // An integer arrives in 64 bits, so that one too large for its field gets the table's own refusal.
    constexpr bool kIsCount = std::is_integral_v<Type> && !std::is_same_v<Type, bool>;
    using Given = std::conditional_t<kIsCount, std::int64_t, Type>;
    bound.def_prop_rw(
        row.name, [row](const Struct& values) { return row.value_in(values); },
        [row](Struct& values, const Given& value) {
          if constexpr (kIsCount) row.check_range(value);
          values.*row.field = static_cast<Type>(value);
        });
    return nb::borrow(nb::cast(Type()).type());
  }
}

/// Binds a struct whose enumerations are bound already. Its class attribute `rows` lists its options.
template <class Struct>
void bind_options(nb::module_& module, const char* name, const Struct& defaults = {}) {
  nb::class_<Struct> bound(module, name);
  bound.def("__init__", [defaults](Struct* self) { new (self) Struct(defaults); })
      .def("copy", [](const Struct& values) { return values; });
  nb::list rows;
  for_each_option<Struct>([&](const auto& row) {
    rows.append(OptionRow{row.name, bind_option(bound, row), row.help,
                          row.when_unset ? std::optional(row.when_unset()) : std::nullopt});
  });
  bound.attr("rows") = rows;
}

}  // namespace plait::python
