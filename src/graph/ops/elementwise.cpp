#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/state.hpp"
#include "ops/elementwise.hpp"
#include "ops/narrow.hpp"

namespace plait {
namespace {

using graph::Access;
using graph::map;
using graph::to_tensor;
using ops::Function;

const Tensor* as_tensor(const Operand& operand) { return std::get_if<Tensor>(&Access::value(operand)); }

std::vector<Tensor> to_tensors(Function function, const Operand& a, const Operand& b) {
  const Tensor* model = as_tensor(a) != nullptr ? as_tensor(a) : as_tensor(b);
  if (model == nullptr) fail("{} needs a tensor to give its numbers a type", to_string(function));
  return {to_tensor(a, *model), to_tensor(b, *model)};
}

}  // namespace

Tensor graph::to_tensor(const Operand& operand, const Tensor& other) {
  const auto visitor = [&]<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return value;
    } else {
      return constant_beside(other, converted(Array::borrow(dtype_of<T>(), {}, &value), other.dtype()));
    }
  };
  return std::visit(visitor, Access::value(operand));
}

Tensor graph::map(Program& program, Function function, std::vector<Tensor> operands) {
  with_context([&] { return to_string(function); }, [&] { unify_all(operands); });
  Shape shape;
  std::vector<DType> dtypes;
  for (const Tensor& operand : operands) {
    shape = with_context([&] { return to_string(function); },
                         [&] { return broadcast_shapes(shape, operand.shape()); });
    dtypes.push_back(operand.dtype());
  }
  for (Tensor& operand : operands) operand = operand.broadcast_to(shape);
  const auto op = std::make_shared<ops::Elementwise>(function, result_dtype(function, dtypes));
  if (!op->can_fail() || std::ranges::none_of(operands, has_lengths))
    return graph::apply(program, op, operands);

  // What lies past a length must not be refused.
  const Extents extents = extents_of(expand(operands[0], extents_of(operands[1])));
  operands[0] = with_extents(operands[0], extents);
  if (function == Function::position) operands[0] = at_capacity(operands[0], 0);
  if (has_lengths(operands[1]) || Access::view(operands[1]).source->varies)
    operands[1] = at_capacity(with_extents(operands[1], extents), 1);
  return with_extents(graph::apply(program, op, operands), extents);
}

Tensor graph::map(Program& program, Function function, const Operand& a, const Operand& b) {
  return map(program, function, to_tensors(function, a, b));
}

Tensor neg(Program& program, const Tensor& x) { return map(program, Function::neg, {x}); }
Tensor abs(Program& program, const Tensor& x) { return map(program, Function::abs, {x}); }
Tensor sqrt(Program& program, const Tensor& x) { return map(program, Function::sqrt, {x}); }
Tensor exp(Program& program, const Tensor& x) { return map(program, Function::exp, {x}); }
Tensor expm1(Program& program, const Tensor& x) { return map(program, Function::expm1, {x}); }
Tensor log(Program& program, const Tensor& x) { return map(program, Function::log, {x}); }
Tensor log1p(Program& program, const Tensor& x) { return map(program, Function::log1p, {x}); }
Tensor sin(Program& program, const Tensor& x) { return map(program, Function::sin, {x}); }
Tensor cos(Program& program, const Tensor& x) { return map(program, Function::cos, {x}); }
Tensor tan(Program& program, const Tensor& x) { return map(program, Function::tan, {x}); }
Tensor asin(Program& program, const Tensor& x) { return map(program, Function::asin, {x}); }
Tensor acos(Program& program, const Tensor& x) { return map(program, Function::acos, {x}); }
Tensor atan(Program& program, const Tensor& x) { return map(program, Function::atan, {x}); }
Tensor sinh(Program& program, const Tensor& x) { return map(program, Function::sinh, {x}); }
Tensor cosh(Program& program, const Tensor& x) { return map(program, Function::cosh, {x}); }
Tensor tanh(Program& program, const Tensor& x) { return map(program, Function::tanh, {x}); }
Tensor asinh(Program& program, const Tensor& x) { return map(program, Function::asinh, {x}); }
Tensor acosh(Program& program, const Tensor& x) { return map(program, Function::acosh, {x}); }
Tensor atanh(Program& program, const Tensor& x) { return map(program, Function::atanh, {x}); }
Tensor erf(Program& program, const Tensor& x) { return map(program, Function::erf, {x}); }
Tensor erfc(Program& program, const Tensor& x) { return map(program, Function::erfc, {x}); }
Tensor sigmoid(Program& program, const Tensor& x) { return map(program, Function::sigmoid, {x}); }
Tensor relu(Program& program, const Tensor& x) { return maximum(program, x, 0); }
Tensor floor(Program& program, const Tensor& x) { return map(program, Function::floor, {x}); }
Tensor ceil(Program& program, const Tensor& x) { return map(program, Function::ceil, {x}); }
Tensor round(Program& program, const Tensor& x) { return map(program, Function::round, {x}); }
Tensor logical_not(Program& program, const Tensor& x) { return map(program, Function::logical_not, {x}); }

Tensor add(Program& program, const Operand& a, const Operand& b) { return map(program, Function::add, a, b); }
Tensor sub(Program& program, const Operand& a, const Operand& b) { return map(program, Function::sub, a, b); }
Tensor mul(Program& program, const Operand& a, const Operand& b) { return map(program, Function::mul, a, b); }
Tensor div(Program& program, const Operand& a, const Operand& b) { return map(program, Function::div, a, b); }
Tensor rem(Program& program, const Operand& a, const Operand& b) { return map(program, Function::rem, a, b); }
Tensor pow(Program& program, const Operand& a, const Operand& b) { return map(program, Function::pow, a, b); }
Tensor atan2(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::atan2, a, b);
}
Tensor bitwise_and(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::bit_and, a, b);
}
Tensor bitwise_or(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::bit_or, a, b);
}
Tensor bitwise_xor(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::bit_xor, a, b);
}
Tensor shift_left(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::shift_left, a, b);
}
Tensor shift_right(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::shift_right, a, b);
}
Tensor minimum(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::minimum, a, b);
}
Tensor maximum(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::maximum, a, b);
}
Tensor equal(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::equal, a, b);
}
Tensor less(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::less, a, b);
}
Tensor less_equal(Program& program, const Operand& a, const Operand& b) {
  return map(program, Function::less_equal, a, b);
}
Tensor logical_and(Program& program, const Tensor& a, const Tensor& b) {
  return map(program, Function::logical_and, a, b);
}
Tensor logical_or(Program& program, const Tensor& a, const Tensor& b) {
  return map(program, Function::logical_or, a, b);
}

Tensor clamp(Program& program, const Tensor& x, const Operand& low, const Operand& high) {
  return minimum(program, maximum(program, x, low), high);
}

Tensor where(Program& program, const Tensor& condition, const Operand& a, const Operand& b) {
  const std::vector<Tensor> choices = to_tensors(Function::where, a, b);
  return map(program, Function::where, {condition, choices[0], choices[1]});
}

Tensor cast(Program& program, const Tensor& x, DType dtype) {
  return graph::apply(program, std::make_shared<ops::Elementwise>(Function::cast, dtype), {x});
}

Tensor graph::as_type(Program& program, const Tensor& x, DType dtype) {
  if (x.dtype() == DType::float32 && dtype == DType::float16)
    return graph::apply(program, std::make_shared<ops::Narrow>(), {x});
  return x.dtype() == dtype ? x : cast(program, x, dtype);
}

}  // namespace plait
