// Nested tuples, lists, dicts and dataclasses. plait/_jit/trees.py describes their structure.
#pragma once

#include <nanobind/nanobind.h>

#include <vector>

namespace plait::python {

inline bool has_python_class(nanobind::handle value) {
  return PyType_HasFeature(Py_TYPE(value.ptr()), Py_TPFLAGS_HEAPTYPE) != 0;
}

/// Appends the leaves of `tree` to `leaves`, and returns its structure, which is None for a leaf.
nanobind::object flatten(nanobind::handle tree, std::vector<nanobind::object>& leaves);

}  // namespace plait::python
