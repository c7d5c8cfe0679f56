// Element-wise arithmetic, comparison, logic and casts.
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/indexing.hpp"

namespace plait::nn::onnx {
namespace {

using ops::Function;
using Binary = std::function<Tensor(Program&, const Tensor&, const Tensor&)>;

Lowering unary(Tensor (*function)(Program&, const Tensor&)) {
  return [function](Node& node, Program& program) { return function(program, node.input(0)); };
}

Lowering primitive(Function function) {
  return [function](Node& node, Program& program) {
    std::vector<Tensor> operands = {node.input(0)};
    if (arity(function) == 2) operands.push_back(node.input(1));
    return graph::map(program, function, operands);
  };
}

/// Before opset 7, an attribute could line the second operand up with inner axes of the first operand.
Tensor second_operand(Node& node) {
  const Tensor& b = node.input(1);
  if (node.opset() >= 7) return b;
  const bool broadcasts = node.flag("broadcast");
  const auto axis = node.find<std::int64_t>("axis");
  if (!broadcasts || !axis) return b;
  const Tensor a = node.input(0);
  const int trailing = a.rank() - normalize_axis(*axis, a.rank()) - b.rank();
  if (trailing < 0) fail("{} does not fit into {} from axis {}", b.shape(), a.shape(), *axis);
  return b.reshape(splice(b.shape(), b.rank(), b.rank(), Shape(trailing, 1)));
}

Lowering binary(const Binary& function) {
  return [function](Node& node, Program& program) {
    const Tensor a = node.input(0);
    return function(program, a, second_operand(node));
  };
}

Tensor fold(const Binary& function, Program& program, const std::vector<Tensor>& operands) {
  Tensor result = operands.front();
  for (std::size_t i = 1; i < operands.size(); ++i) result = function(program, result, operands[i]);
  return result;
}

Lowering variadic(const Binary& function) {
  return [function](Node& node, Program& program) { return fold(function, program, node.all_inputs()); };
}

Tensor mean(Node& node, Program& program) {
  const std::vector<Tensor> operands = node.all_inputs();
  return div(program, fold(add, program, operands), operands.size());
}

GraphValue quotient(Node& node, Program& program) {
  const Tensor a = node.input(0);
  const Tensor b = second_operand(node);
  return {.tensor = div(program, a, b), .fraction = std::pair(a, b)};
}

/// ONNX has no atan2, so exporters write Atan(y / x). At the origin that would be NaN, where theirs was 0,
/// and the spectrum of a silence is all at the origin.
Tensor arc_tangent(Node& node, Program& program) {
  Tensor angle = graph::map(program, Function::atan, std::vector{node.input(0)});
  const auto& fraction = node.value(0).fraction;
  if (!fraction) return angle;
  return where(program,
               logical_and(program, equal(program, fraction->first, 0), equal(program, fraction->second, 0)),
               0, angle);
}

Tensor reciprocal(Program& program, const Tensor& x) { return div(program, 1, x); }
Tensor is_nan(Program& program, const Tensor& x) { return logical_not(program, equal(program, x, x)); }

Tensor sign(Program& program, const Tensor& x) {
  const Tensor positive = as_type(program, less(program, 0, x), x.dtype());
  const Tensor negative = as_type(program, less(program, x, 0), x.dtype());
  return where(program, is_nan(program, x), x, sub(program, positive, negative));
}

Tensor is_inf(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const auto detect = [&](std::string_view attribute, double infinity) {
    return equal(program, x, node.flag(attribute, true) ? infinity : std::nan(""));  // nothing equals NaN
  };
  return logical_or(program, detect("detect_negative", -HUGE_VAL), detect("detect_positive", HUGE_VAL));
}

Tensor greater(Program& program, const Tensor& a, const Tensor& b) { return less(program, b, a); }
Tensor greater_equal(Program& program, const Tensor& a, const Tensor& b) { return less_equal(program, b, a); }

Tensor logical_xor(Program& program, const Tensor& a, const Tensor& b) {
  return logical_and(program, logical_or(program, a, b), logical_not(program, logical_and(program, a, b)));
}

Tensor bit_not(Node& node, Program& program) {
  const Tensor x = node.input(0);
  return graph::map(program, Function::bit_xor, x, neg(program, filled(node.graph(), x.dtype(), {}, 1)));
}

Tensor bit_shift(Node& node, Program& program) {
  node.get<std::string>("direction");
  const bool left = node.choice<int>("direction", {"LEFT", "RIGHT"}) == 0;
  const Tensor x = node.input(0);
  if (!is_integer(x.dtype()) || node.input(1).dtype() != x.dtype())
    fail("its inputs must be integers of one type, not {} and {}", x.dtype(), node.input(1).dtype());
  // As a uint64, a negative distance is past any width, and a negative x has copies of its sign in front.
  const auto wide = [&](const Tensor& tensor) { return as_type(program, tensor, DType::uint64); };
  const Tensor distance = wide(node.input(1));
  if (left) return as_type(program, graph::map(program, Function::shift_left, wide(x), distance), x.dtype());
  // A negative x is shifted as its complement, so that ones come in.
  const Tensor signs = neg(program, wide(less(program, x, 0)));
  const auto flip = [&](const Tensor& bits) { return graph::map(program, Function::bit_xor, bits, signs); };
  return as_type(program, flip(graph::map(program, Function::shift_right, flip(wide(x)), distance)),
                 x.dtype());
}

Tensor bit_cast(Node& node, Program& program) {
  const DType dtype = formats::onnx::element_type(node.get<std::int64_t>("to"));
  const auto op = std::make_shared<ops::Reinterpret>(dtype == DType::boolean ? DType::uint8 : dtype);
  return as_type(program, graph::apply(program, op, {node.input(0)}), dtype);
}

Tensor mod(Node& node, Program& program) {
  const Tensor divisor = node.input(1);
  Tensor remainder = rem(program, node.input(0), divisor);
  if (node.flag("fmod")) return remainder;
  if (is_float(divisor.dtype()) && node.opset() < 28) fail("floating-point operands need fmod = 1");
  // The result takes the divisor's sign, even if it is zero.
  const Tensor is_negative = less(program, divisor, 0);
  const Tensor same_sign = equal(program, less(program, remainder, 0), is_negative);
  const Tensor zero = zero_like(node.graph(), divisor);
  return where(program, equal(program, remainder, 0), where(program, is_negative, neg(program, zero), zero),
               where(program, same_sign, remainder, add(program, remainder, divisor)));
}

Tensor exp_m1(Program& program, const Tensor& input) {
  const Tensor x = widen(program, input);
  const Tensor power = exp(program, x);
  const Tensor plain = sub(program, power, 1);
  // Kahan's form: scaling by x / log(power) makes up for the rounding of a power that is near 1.
  const Tensor near_zero =
      where(program, equal(program, plain, 0), x, mul(program, plain, div(program, x, log(program, power))));
  return as_type(program, where(program, less(program, abs(program, x), 1), near_zero, plain), input.dtype());
}

Tensor log_1p(Program& program, const Tensor& input) {
  const Tensor x = widen(program, input);
  return as_type(program, where(program, equal(program, x, HUGE_VAL), x, log_one_plus(program, x)),
                 input.dtype());
}

/// Powers with the exponents that norms and GELU use are computed without the slow general function.
std::optional<Tensor> simple_power(Program& program, const Tensor& x, double exponent) {
  if (exponent == 2) return mul(program, x, x);
  if (exponent == 3) return mul(program, mul(program, x, x), x);
  if (exponent != 0.5 || !is_float(x.dtype())) return std::nullopt;
  // Unlike sqrt, pow takes -infinity to infinity and -0 to 0.
  return where(program, equal(program, x, -HUGE_VAL), HUGE_VAL, abs(program, sqrt(program, x)));
}

Tensor power(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const Tensor y = second_operand(node);
  const auto exponent = node.number_if_known(1);
  if (const auto result = exponent ? simple_power(program, x, *exponent) : std::nullopt) {
    return expand(*result, extents_of(y));
  }
  if (x.dtype() == y.dtype()) return pow(program, x, y);
  const DType common = is_integer(x.dtype()) && is_integer(y.dtype()) ? DType::int64 : DType::float64;
  return as_type(program, pow(program, as_type(program, x, common), as_type(program, y, common)), x.dtype());
}

Tensor select(Node& node, Program& program) {
  return where(program, node.input(0), node.input(1), node.input(2));
}

Tensor cast_to(Node& node, Program& program, DType dtype) {
  node.ignore("saturate");  // both concern only 8-bit floats
  node.ignore("round_mode");
  const Tensor x = node.input(0);
  return x.dtype() == dtype ? x : cast(program, x, dtype);
}

/// The nearest bfloat16, with ties to even, as float32.
Tensor round_to_bfloat16(Program& program, const Tensor& x) {
  const Tensor bits = graph::apply(program, std::make_shared<ops::Reinterpret>(DType::uint32), {x});
  const Tensor is_odd =
      graph::map(program, Function::bit_and, graph::map(program, Function::shift_right, bits, 16), 1);
  const Tensor upper =
      graph::map(program, Function::bit_and, add(program, add(program, bits, 0x7FFF), is_odd), 0xFFFF0000);
  return where(program, is_nan(program, x), x,
               graph::apply(program, std::make_shared<ops::Reinterpret>(DType::float32), {upper}));
}

Tensor cast_by_code(Node& node, Program& program) {
  if (node.get<std::int64_t>("to") == formats::onnx::kString && node.reads_text())
    return cast_to(node, program, DType::int64);
  if (node.get<std::int64_t>("to") == formats::onnx::kBfloat16)
    return round_to_bfloat16(program, cast_to(node, program, DType::float32));
  return cast_to(node, program, formats::onnx::element_type(node.get<std::int64_t>("to")));
}

Tensor cast_like(Node& node, Program& program) { return cast_to(node, program, node.input(1).dtype()); }

}  // namespace

Operators arithmetic_operators() {
  return all_open({
      {"Abs", unary(abs)},
      {"Acos", primitive(Function::acos)},
      {"Acosh", primitive(Function::acosh)},
      {"Add", binary(add)},
      {"And", binary(logical_and)},
      {"Asin", primitive(Function::asin)},
      {"Asinh", primitive(Function::asinh)},
      {"Atan", arc_tangent},
      {"Atanh", primitive(Function::atanh)},
      {"BitCast", bit_cast},
      {"BitShift", bit_shift},
      {"BitwiseAnd", primitive(Function::bit_and)},
      {"BitwiseNot", bit_not},
      {"BitwiseOr", primitive(Function::bit_or)},
      {"BitwiseXor", primitive(Function::bit_xor)},
      {"Cast", cast_by_code},
      {"CastLike", cast_like},
      {"Ceil", unary(ceil)},
      {"Cos", unary(cos)},
      {"Cosh", primitive(Function::cosh)},
      {"Div", quotient},
      {"Equal", binary(equal)},
      {"Erf", unary(erf)},
      {"Exp", unary(exp)},
      {"Expm1", unary(exp_m1)},
      {"Floor", unary(floor)},
      {"Greater", binary(greater)},
      {"GreaterOrEqual", binary(greater_equal)},
      {"IsInf", is_inf},
      {"IsNaN", unary(is_nan)},
      {"Less", binary(less)},
      {"LessOrEqual", binary(less_equal)},
      {"Log", unary(log)},
      {"Log1p", unary(log_1p)},
      {"Max", variadic(maximum)},
      {"Mean", mean},
      {"Min", variadic(minimum)},
      {"Mod", mod},
      {"Mul", binary(mul)},
      {"Neg", unary(neg)},
      {"Not", unary(logical_not)},
      {"Or", binary(logical_or)},
      {"Pow", power},
      {"Reciprocal", unary(reciprocal)},
      {"Relu", unary(relu)},
      {"Round", unary(round)},
      {"Sigmoid", unary(sigmoid)},
      {"Sign", unary(sign)},
      {"Sin", unary(sin)},
      {"Sinh", primitive(Function::sinh)},
      {"Sqrt", unary(sqrt)},
      {"Sub", binary(sub)},
      {"Sum", variadic(add)},
      {"Tan", primitive(Function::tan)},
      {"Tanh", unary(tanh)},
      {"Where", select},
      {"Xor", binary(logical_xor)},
  });
}

}  // namespace plait::nn::onnx
