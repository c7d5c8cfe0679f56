// plait._core.jit. A call that has a plan is made here, since Python would take longer than a small plan
// does.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <span>

#include "convert.hpp"
#include "definitions.hpp"
#include "graph/tracing.hpp"
#include "trees.hpp"

namespace plait::python {
namespace {

using graph::FunctionPlans;

template <class Range, class Convert = std::identity>
nb::tuple tuple_of(const Range& items, const Convert& convert = {}) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(items)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (Py_ssize_t i = 0; const auto& item : items)
    PyTuple_SET_ITEM(tuple.ptr(), i++, nb::handle(convert(item)).inc_ref().ptr());
  return tuple;
}

bool is_traced_as_number(nb::handle leaf) {
  return PyFloat_CheckExact(leaf.ptr()) || PyComplex_CheckExact(leaf.ptr());
}

/// The arguments of a call, sorted into what a plan is compiled for and what it is given.
class Call {
 public:
  /// `describe` is the function of that name in plait/_jit/signature.py.
  Call(const nb::tuple& arguments, const nb::dict& keywords, nb::handle describe) {
    constexpr std::size_t kSpare = 4;
    given_.reserve(arguments.size() + kSpare);
    inputs_.reserve(arguments.size() + kSpare);
    key_.reserve(2 * arguments.size() + kSpare);
    types_.reserve(kSpare * arguments.size());
    for (const nb::handle argument : arguments) key_.push_back(flatten(argument, given_));
    key_.push_back(keywords.empty() ? nb::ellipsis() : flatten(keywords, given_));
    leaves_ = given_;
    for (nb::object& leaf : leaves_) key_.push_back(take(leaf, describe));
    key_.push_back(nb::bytes(types_.data(), types_.size() * sizeof(std::int64_t)));
  }

  nb::tuple signature() const { return tuple_of(key_); }

  /// The structure of each argument, and then that of the keywords, or `...` if there are none.
  nb::tuple structures() const { return tuple_of(std::span(key_).first(key_.size() - given_.size() - 1)); }
  nb::tuple given_leaves() const { return tuple_of(given_); }

  /// The result, or null if the `Variant` of plait/_jit/binding.py does not suit the call or has been
  /// dropped.
  nb::object run(const FunctionPlans& plans, nb::handle variant) {
    const auto field = [&](Py_ssize_t place) { return nb::handle(PyTuple_GET_ITEM(variant.ptr(), place)); };
    const auto& plan = nb::cast<const FunctionPlans::Plan&>(field(0));
    const nb::handle prepare = field(1);
    const nb::handle finish = field(2);

    nb::object prepared = nb::none();
    if (!prepare.is_none()) {
      prepared = call_python(prepare, nb::make_tuple(tuple_of(leaves_)));
      if (prepared.is_none()) return {};
    }
    const auto given = std::ssize(inputs_);
    if (!prepared.is_none()) {
      for (const nb::handle number : prepared[0]) inputs_.push_back(borrow_array(number));
    }
    const auto outputs = interruptibly([&] { return plans.run(plan, inputs_); });
    inputs_.erase(inputs_.begin() + given, inputs_.end());
    if (!outputs) return {};

    if (finish.is_none() && outputs->size() == 1) return to_python(outputs->front());
    nb::tuple results = tuple_of(*outputs, [](const Array& output) { return to_python(output); });
    if (finish.is_none()) return results;
    return call_python(finish, nb::make_tuple(tuple_of(leaves_), results, prepared));
  }

 private:
  /// Returns the leaf's part of the signature. An array of another library is replaced with a view of it.
  nb::object take(nb::object& leaf, nb::handle describe) {
    if (is_traced_as_number(leaf)) return nb::borrow(leaf.type());
    if (PyLong_CheckExact(leaf.ptr()) || PyUnicode_CheckExact(leaf.ptr())) return leaf;
    if (leaf.is_none() || PyBool_Check(leaf.ptr())) return nb::make_tuple(leaf);  // True is not 1 here
    if (std::optional<Array> dense = has_python_class(leaf) ? std::nullopt : borrow_if_dense(leaf)) {
      add_input(std::move(*dense));
      return nb::none();
    }
    const nb::object description = call_python(describe, nb::make_tuple(leaf));
    leaf = description[1];
    if (const nb::object stored = description[2]; !stored.is_none()) add_input(share_anywhere(stored));
    return description[0];
  }

  void add_input(Array array) {
    types_.insert(types_.end(), array.shape().begin(), array.shape().end());
    types_.push_back(-1 - static_cast<std::int64_t>(array.dtype()));
    inputs_.push_back(std::move(array));
  }

  std::vector<nb::object> given_;
  std::vector<nb::object> leaves_;  // the same, with views in place of other libraries' arrays
  std::vector<Array> inputs_;
  std::vector<nb::object> key_;
  std::vector<std::int64_t> types_;  // each input's extents, and then a negative number for its dtype
};

/// `variants` has a tuple of them for each signature. `compile` gives more to try.
nb::object call_jitted(const FunctionPlans& plans, const nb::dict& variants, nb::handle describe,
                       nb::handle compile, const nb::tuple& arguments, const nb::dict& keywords) {
  Call call(arguments, keywords, describe);
  const nb::tuple signature = call.signature();
  PyObject* const found =
      call_or_await_exit([&] { return PyDict_GetItemWithError(variants.ptr(), signature.ptr()); });
  if (found == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  auto tried = found != nullptr ? nb::borrow<nb::tuple>(found) : nb::tuple();
  while (true) {
    for (const nb::handle variant : tried) {
      if (nb::object result = call.run(plans, variant); result.is_valid()) return result;
    }
    // Another thread may change the caller's containers, so what is traced is what the signature was made of.
    tried = nb::tuple(
        call_python(compile, nb::make_tuple(signature, tried, call.structures(), call.given_leaves())));
  }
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
      .def("call", call_jitted);

  jit.def(
      "flatten",
      [](nb::handle tree) {
        std::vector<nb::object> leaves;
        const nb::object structure = flatten(tree, leaves);
        return nb::make_tuple(structure, leaves);
      },
      nb::arg("tree").none());
  jit.def("set_label", graph::set_label);
  jit.def("copy_together", graph::copy_together);
  jit.def("position", graph::positions_along);
}

}  // namespace plait::python
