// Statements and ops.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "convert.hpp"
#include "definitions.hpp"
#include "plait/plait.hpp"

namespace plait::python {
namespace {

void define_statements(nb::module_& core) {
  core.def("append", plait::append);
  core.def("copy", plait::copy);
  core.def("execute", plait::execute);
  core.def("repeat", plait::repeat);
  core.def("repeat_while", plait::repeat_while);
  core.def("repeat_until", plait::repeat_until);
  core.def("if_else", plait::if_else);
  core.def("switch_on", plait::switch_on);
  core.def("receive", plait::receive);
  core.def("send", plait::send);
  core.def("print", plait::print);
}

void define_elementwise_ops(nb::module_& core) {
  nb::class_<Operand>(core, "Operand")
      .def(nb::init_implicit<Tensor>())
      .def(nb::init_implicit<std::int64_t>())
      .def(nb::init_implicit<double>());

  core.def("neg", plait::neg);
  core.def("abs", plait::abs);
  core.def("sqrt", plait::sqrt);
  core.def("exp", plait::exp);
  core.def("expm1", plait::expm1);
  core.def("log", plait::log);
  core.def("log1p", plait::log1p);
  core.def("sin", plait::sin);
  core.def("cos", plait::cos);
  core.def("tan", plait::tan);
  core.def("asin", plait::asin);
  core.def("acos", plait::acos);
  core.def("atan", plait::atan);
  core.def("sinh", plait::sinh);
  core.def("cosh", plait::cosh);
  core.def("tanh", plait::tanh);
  core.def("asinh", plait::asinh);
  core.def("acosh", plait::acosh);
  core.def("atanh", plait::atanh);
  core.def("erf", plait::erf);
  core.def("erfc", plait::erfc);
  core.def("sigmoid", plait::sigmoid);
  core.def("relu", plait::relu);
  core.def("floor", plait::floor);
  core.def("ceil", plait::ceil);
  core.def("round", plait::round);
  core.def("logical_not", plait::logical_not);
  core.def("add", plait::add);
  core.def("sub", plait::sub);
  core.def("mul", plait::mul);
  core.def("div", plait::div);
  core.def("rem", plait::rem);
  core.def("pow", plait::pow);
  core.def("atan2", plait::atan2);
  core.def("bitwise_and", plait::bitwise_and);
  core.def("bitwise_or", plait::bitwise_or);
  core.def("bitwise_xor", plait::bitwise_xor);
  core.def("shift_left", plait::shift_left);
  core.def("shift_right", plait::shift_right);
  core.def("minimum", plait::minimum);
  core.def("maximum", plait::maximum);
  core.def("equal", plait::equal);
  core.def("less", plait::less);
  core.def("less_equal", plait::less_equal);
  core.def("logical_and", plait::logical_and);
  core.def("logical_or", plait::logical_or);
  core.def("clamp", plait::clamp);
  core.def("where", plait::where);
  core.def("cast", [](Program& program, const Tensor& x, const std::string& dtype) {
    return plait::cast(program, x, to_dtype(dtype));
  });
}

void define_tensor_ops(nb::module_& core) {
  nb::enum_<Reduction>(core, "Reduction")
      .value("sum", Reduction::sum)
      .value("mean", Reduction::mean)
      .value("product", Reduction::product)
      .value("min", Reduction::min)
      .value("max", Reduction::max);
  nb::enum_<PadMode>(core, "PadMode")
      .value("constant", PadMode::constant)
      .value("edge", PadMode::edge)
      .value("reflect", PadMode::reflect)
      .value("wrap", PadMode::wrap)
      .value("symmetric", PadMode::symmetric);
  nb::class_<Window>(core, "Window").def(nb::init<Shape, Shape, Shape, Shape>());

  core.def("reduce", plait::reduce);
  core.def("argmax", plait::argmax);
  core.def("argmin", plait::argmin);
  core.def("softmax", plait::softmax);
  core.def("cumsum", plait::cumsum);
  core.def("cumprod", plait::cumprod);
  core.def("sort", plait::sort);
  core.def("argsort", plait::argsort);
  core.def("head", plait::head);
  core.def("length_of", plait::length_of);
  core.def("open_axes", plait::open_axes);
  core.def("pad_to_capacity", plait::pad_to_capacity);
  core.def("top_k", [](Program& program, const Tensor& x, std::int64_t k, int axis, bool largest) {
    const TopK top = top_k(program, x, k, axis, largest);
    return std::pair(top.values, top.indices);
  });
  core.def("gather", plait::gather);
  core.def("scatter", plait::scatter, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none());
  core.def("take_along_axis", plait::take_along_axis);
  core.def("put_along_axis", plait::put_along_axis, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none());
  core.def("pad", plait::pad);
  core.def("fft", plait::fft);
  core.def("ifft", plait::ifft);
  core.def("rfft", plait::rfft);
  core.def("irfft", plait::irfft);
  core.def("matmul", plait::matmul);
  core.def("conv", plait::conv);
  core.def("conv_transpose", plait::conv_transpose);
  core.def("max_pool", plait::max_pool);
  core.def("average_pool", plait::average_pool);
}

}  // namespace

void define_program(nb::module_& core) {
  nb::class_<Program>(core, "Program").def(nb::init<>());
  define_statements(core);
  define_elementwise_ops(core);
  define_tensor_ops(core);
}

}  // namespace plait::python
