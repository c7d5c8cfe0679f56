#include "backends/gpu/codegen/expression.hpp"

#include <limits>
#include <numbers>
#include <vector>

#include "backends/gpu/codegen/kernel.hpp"
#include "base/fail.hpp"

namespace plait::gpu {
namespace {

bool is_signed_integer(DType dtype) { return is_integer(dtype) && storage_type(dtype).starts_with('i'); }

std::string literal(double number, DType dtype) {
  return fmt::format("{:#.17g}{}", number, dtype == DType::float64 ? "" : "f");
}

// In these patterns {0}, {1} and {2} are the arguments, {T} their type, and {U} an unsigned one that holds
// it.

std::string float_pattern(ops::Function function, DType dtype) {
  using enum ops::Function;
  switch (function) {
    case neg: return "-{0}";
    case abs: return "fabs({0})";
    case round: return "rint({0})";
    case sigmoid: return "1 / (1 + exp(-{0}))";
    case gelu: return "{0} * erfc({0} * " + literal(-std::numbers::sqrt2 / 2, dtype) + ") / 2";
    case gelu_tanh:
      return fmt::format("{{0}} / (1 + exp({} * ({{0}} + {} * {{0}} * {{0}} * {{0}})))",
                         literal(-2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, dtype),
                         literal(0.044715, dtype));
    case silu: return "{0} / (1 + exp(-{0}))";
    case hard_swish: return "({0} < -3 ? 0 : {0} > 3 ? 1 : ({0} + 3) / 6) * {0}";
    case add: return "{0} + {1}";
    case sub: return "{0} - {1}";
    case mul: return "{0} * {1}";
    case div: return "{0} / {1}";
    case rem: return "fmod({0}, {1})";
    case pow: return "pow({0}, {1})";
    case atan2: return "atan2({0}, {1})";
    default: return std::string(to_string(function)) + "({0})";
  }
}

std::string integer_pattern(ops::Function function, bool is_signed) {
  using enum ops::Function;
  const std::string divisor = "{1} == 0 ? FAULT(DIVISION_BY_ZERO, 0, 0) : ";
  switch (function) {
    case neg: return "0 - ({U}){0}";
    case abs: return is_signed ? "MAGNITUDE({0})" : "{0}";
    case add: return "({U}){0} + ({U}){1}";
    case sub: return "({U}){0} - ({U}){1}";
    case mul: return "({U}){0} * ({U}){1}";
    case div: return divisor + (is_signed ? "{1} == -1 ? ({T})(0 - ({U}){0}) : {0} / {1}" : "{0} / {1}");
    case rem: return divisor + (is_signed ? "{1} == -1 ? 0 : {0} % {1}" : "{0} % {1}");
    case pow:
      return is_signed ? "{1} < 0 ? RECIPROCAL_POWER({0}, {1}) : (i64)power({0}, {1})" : "power({0}, {1})";
    case bit_and: return "{0} & {1}";
    case bit_or: return "{0} | {1}";
    case bit_xor: return "{0} ^ {1}";
    case shift_left: return "{1} < 64 ? (u64){0} << {1} : 0";
    case shift_right: return "{1} < 64 ? (u64){0} >> {1} : 0";
    default: return "POSITION({0}, {1}, 0)";
  }
}

std::string cast_pattern(DType from, DType into) {
  if (into == DType::boolean) return "{0} != 0";
  if (from == DType::float64 && into == DType::float16) return "f32_of_half(half_of_f64({0}))";
  if (!is_float(from) || is_float(into)) return "{0}";
  return fmt::format(
      "{{0}} != {{0}} ? 0 : {{0}} <= ({{T}}){0} ? {0} : {{0}} >= ({{T}}){1} ? {1} : ({2}){{0}}", lowest(into),
      highest(into), storage_type(into));
}

std::string pattern_of(ops::Function function, DType argument, DType result) {
  using enum ops::Function;
  switch (function) {
    case cast: return cast_pattern(argument, result);
    case minimum: return "MINIMUM({0}, {1})";
    case maximum: return "MAXIMUM({0}, {1})";
    case equal: return "{0} == {1}";
    case less: return "{0} < {1}";
    case less_equal: return "{0} <= {1}";
    case logical_not: return "!{0}";
    case logical_and: return "{0} & {1}";
    case logical_or: return "{0} | {1}";
    case where: return "{0} ? {1} : {2}";
    default:
      return is_float(argument) ? float_pattern(function, argument)
                                : integer_pattern(function, is_signed_integer(argument));
  }
}

}  // namespace

Term apply(ops::Function function, std::span<const Term> arguments, DType result) {
  const DType last = arguments.back().dtype;
  const auto argument = [&](std::size_t slot) { return slot < arguments.size() ? arguments[slot].text : ""; };
  const std::string text =
      fmt::format(fmt::runtime(pattern_of(function, last, result)), argument(0), argument(1), argument(2),
                  fmt::arg("T", value_type(last)), fmt::arg("U", size_of(last) == 8 ? "u64" : "u32"));
  const std::string value = fmt::format("({})({})", value_type(result), text);
  return {result == DType::float16 ? loaded(stored(value, result), result) : value, result};
}

std::string statements_of(const ops::Elementwise& expression, std::span<const DType> operands) {
  std::vector<Term> values;
  const auto name = [&](DType dtype) { values.push_back({fmt::format("v{}", values.size()), dtype}); };
  for (const DType dtype : operands) name(dtype);
  std::string text;
  for (const ops::Elementwise::Node& node : expression.nodes()) {
    std::vector<Term> arguments;
    for (const int value : node.used_arguments()) arguments.push_back(values[value]);
    name(node.dtype);
    text += fmt::format("const {} {} = {};\n", value_type(node.dtype), values.back().text,
                        apply(node.function, arguments, node.dtype).text);
  }
  return text;
}

std::string loaded(const std::string& element, DType dtype) {
  if (dtype == DType::boolean) return fmt::format("(u8)({} != 0)", element);
  return dtype == DType::float16 ? fmt::format("f32_of_half({})", element) : element;
}

std::string stored(const std::string& value, DType dtype) {
  if (dtype == DType::boolean) return loaded(value, dtype);
  return fmt::format(fmt::runtime(dtype == DType::float16 ? "half_of_f32({0})" : "({1})({0})"), value,
                     storage_type(dtype));
}

std::string highest(DType dtype) {
  if (is_float(dtype)) return fmt::format("({})INF", value_type(dtype));
  const std::size_t bits =
      dtype == DType::boolean ? 1 : 8 * size_of(dtype) - (is_signed_integer(dtype) ? 1 : 0);
  return fmt::format("({}){:#x}UL", storage_type(dtype),
                     std::numeric_limits<std::uint64_t>::max() >> (64 - bits));
}

std::string lowest(DType dtype) {
  if (is_float(dtype)) return fmt::format("(-{})", highest(dtype));
  return is_signed_integer(dtype) ? fmt::format("(-{} - 1)", highest(dtype)) : "0";
}

}  // namespace plait::gpu
