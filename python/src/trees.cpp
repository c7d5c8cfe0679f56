#include "trees.hpp"

#include <memory>

#include "convert.hpp"

namespace plait::python {
namespace {

nb::tuple flatten_each(nb::handle children, std::vector<nb::object>& leaves) {
  if (Py_EnterRecursiveCall(" in an argument that holds itself") != 0) throw nb::python_error();
  const std::unique_ptr<PyObject, void (*)(PyObject*)> leave(children.ptr(),
                                                             [](PyObject*) { Py_LeaveRecursiveCall(); });
  nb::list parts;
  for (const nb::handle child : children) parts.append(flatten(child, leaves));
  return nb::tuple(parts);
}

nb::object flatten_dataclass(nb::handle instance, std::vector<nb::object>& leaves) {
  nb::list names;
  nb::list children;
  const nb::object fields = nb::module_::import_("dataclasses").attr("fields");
  for (const nb::handle field : call_python(fields, nb::make_tuple(instance))) {
    const nb::object name = field.attr("name");
    names.append(name);
    children.append(nb::getattr(instance, name));
  }
  return nb::make_tuple(instance.type(), nb::tuple(names), flatten_each(children, leaves));
}

}  // namespace

nb::object flatten(nb::handle tree, std::vector<nb::object>& leaves) {
  PyObject* const object = tree.ptr();
  // Looking for an attribute in vain is slow, and a built-in type has neither of these.
  const auto has = [&](const char* name) { return has_python_class(tree) && nb::hasattr(tree.type(), name); };
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object) || (PyTuple_Check(object) && has("_fields")))
    return nb::make_tuple(tree.type(), nb::none(), flatten_each(tree, leaves));
  if (PyDict_Check(object))
    return nb::make_tuple(tree.type(), nb::tuple(tree), flatten_each(tree.attr("values")(), leaves));
  if (has("__dataclass_fields__")) return flatten_dataclass(tree, leaves);
  leaves.push_back(nb::borrow(tree));
  return nb::none();
}

}  // namespace plait::python
