// Values and errors, between Plait and Python. Every function here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <exception>
#include <string_view>

#include "plait/array.hpp"

namespace plait::python {

namespace nb = nanobind;

/// Text that came from a file need not be valid UTF-8: stray bytes become escapes such as \xff.
nb::str to_text(std::string_view text);

DType to_dtype(std::string_view name);

/// Dense NumPy arrays keyed by bytes, without a copy. The result is good for as long as they live.
NamedArrays borrow(const nb::dict& arrays);

/// NumPy arrays keyed by bytes, which share and keep alive the elements of `arrays`.
nb::dict to_numpy(const NamedArrays& arrays);

/// Sets the Python exception that matches `error`.
void translate(const std::exception_ptr& error, void*);

}  // namespace plait::python
