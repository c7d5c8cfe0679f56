#include "ops/function.hpp"

#include <array>
#include <functional>
#include <numbers>
#include <utility>

#include "base/fail.hpp"

namespace plait::ops {
namespace {

/// Makes a loop of `Scalar`, a lambda without captures. It sees float16 as float.
template <class Result, class... Arguments, class Scalar>
ElementLoop loop(Scalar /*scalar*/) {
  return [](void* result, const void* const* arguments, std::int64_t count) {
    [&]<std::size_t... kSlot>(std::index_sequence<kSlot...>) {
      for (std::int64_t i = 0; i < count; ++i) {
        store(result, i, convert<Result>(Scalar{}(load<Arguments>(arguments[kSlot], i)...)));
      }
    }(std::index_sequence_for<Arguments...>());
  };
}

double gelu(double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel where u is negative.
double gelu_tanh(double x) {
  return x / (1 + std::exp(-2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

/// float16 and float32 are computed in double and rounded once.
template <class T>
ElementLoop float_loop(Function function) {
  switch (function) {
    case Function::neg: return loop<T, T>([](double x) { return -x; });
    case Function::abs: return loop<T, T>([](double x) { return std::abs(x); });
    case Function::sqrt: return loop<T, T>([](double x) { return std::sqrt(x); });
    case Function::exp: return loop<T, T>([](double x) { return std::exp(x); });
    case Function::expm1: return loop<T, T>([](double x) { return std::expm1(x); });
    case Function::log: return loop<T, T>([](double x) { return std::log(x); });
    case Function::log1p: return loop<T, T>([](double x) { return std::log1p(x); });
    case Function::sin: return loop<T, T>([](double x) { return std::sin(x); });
    case Function::cos: return loop<T, T>([](double x) { return std::cos(x); });
    case Function::tan: return loop<T, T>([](double x) { return std::tan(x); });
    case Function::asin: return loop<T, T>([](double x) { return std::asin(x); });
    case Function::acos: return loop<T, T>([](double x) { return std::acos(x); });
    case Function::atan: return loop<T, T>([](double x) { return std::atan(x); });
    case Function::sinh: return loop<T, T>([](double x) { return std::sinh(x); });
    case Function::cosh: return loop<T, T>([](double x) { return std::cosh(x); });
    case Function::tanh: return loop<T, T>([](double x) { return std::tanh(x); });
    case Function::asinh: return loop<T, T>([](double x) { return std::asinh(x); });
    case Function::acosh: return loop<T, T>([](double x) { return std::acosh(x); });
    case Function::atanh: return loop<T, T>([](double x) { return std::atanh(x); });
    case Function::erf: return loop<T, T>([](double x) { return std::erf(x); });
    case Function::erfc: return loop<T, T>([](double x) { return std::erfc(x); });
    case Function::sigmoid: return loop<T, T>([](double x) { return 1 / (1 + std::exp(-x)); });
    case Function::gelu: return loop<T, T>([](double x) { return gelu(x); });
    case Function::gelu_tanh: return loop<T, T>([](double x) { return gelu_tanh(x); });
    case Function::silu: return loop<T, T>([](double x) { return x / (1 + std::exp(-x)); });
    case Function::hard_swish:
      return loop<T, T>([](double x) { return std::clamp(x + 3, 0.0, 6.0) / 6 * x; });
    case Function::floor: return loop<T, T>([](double x) { return std::floor(x); });
    case Function::ceil: return loop<T, T>([](double x) { return std::ceil(x); });
    case Function::round: return loop<T, T>([](double x) { return std::nearbyint(x); });
    case Function::add: return loop<T, T, T>([](double a, double b) { return a + b; });
    case Function::sub: return loop<T, T, T>([](double a, double b) { return a - b; });
    case Function::mul: return loop<T, T, T>([](double a, double b) { return a * b; });
    case Function::div: return loop<T, T, T>([](double a, double b) { return a / b; });
    case Function::rem: return loop<T, T, T>([](double a, double b) { return std::fmod(a, b); });
    case Function::pow: return loop<T, T, T>([](double a, double b) { return std::pow(a, b); });
    case Function::atan2: return loop<T, T, T>([](double a, double b) { return std::atan2(a, b); });
    default: return nullptr;
  }
}

/// Whether `divisor` is -1, by which the hardware cannot divide the most negative integer. Refuses zero.
template <class T>
bool is_minus_one(T divisor) {
  if (divisor == 0) fail("integer division by zero");
  return std::cmp_equal(divisor, -1);
}

template <class T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0)) {  // the reciprocal, truncated
    if (is_minus_one(base)) return exponent % 2 == 0 ? 1 : base;
    return base == 1 ? 1 : 0;
  }
  std::uint64_t power = 1;
  for (auto square = convert<std::uint64_t>(base); exponent > 0; exponent /= 2, square *= square) {
    if (exponent % 2 != 0) power *= square;
  }
  return static_cast<T>(power);
}

template <class T>
ElementLoop integer_loop(Function function) {
  using Wrapping = std::uint64_t;
  if constexpr (std::is_unsigned_v<T>) {
    if (function == Function::shift_left)
      return loop<T, T, T>([](Wrapping a, T b) { return b < 64 ? a << b : 0; });
    if (function == Function::shift_right)
      return loop<T, T, T>([](Wrapping a, T b) { return b < 64 ? a >> b : 0; });
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    if (function == Function::position)
      return loop<T, T, T>([](T a, T b) { return position("indexing", a, b); });
  }
  switch (function) {
    case Function::neg: return loop<T, T>([](Wrapping x) { return -x; });
    case Function::abs:
      return loop<T, T>(
          [](T x) { return std::cmp_less(x, 0) ? -convert<Wrapping>(x) : convert<Wrapping>(x); });
    case Function::add: return loop<T, T, T>([](Wrapping a, Wrapping b) { return a + b; });
    case Function::sub: return loop<T, T, T>([](Wrapping a, Wrapping b) { return a - b; });
    case Function::mul: return loop<T, T, T>([](Wrapping a, Wrapping b) { return a * b; });
    case Function::div:
      return loop<T, T, T>(
          [](T a, T b) { return is_minus_one(b) ? -convert<Wrapping>(a) : convert<Wrapping>(a / b); });
    case Function::rem: return loop<T, T, T>([](T a, T b) { return is_minus_one(b) ? 0 : a % b; });
    case Function::pow: return loop<T, T, T>([](T a, T b) { return integer_power(a, b); });
    case Function::bit_and: return loop<T, T, T>(std::bit_and<T>());
    case Function::bit_or: return loop<T, T, T>(std::bit_or<T>());
    case Function::bit_xor: return loop<T, T, T>(std::bit_xor<T>());
    default: return nullptr;
  }
}

ElementLoop boolean_loop(Function function) {
  switch (function) {
    case Function::logical_not: return loop<bool, bool>([](bool x) { return !x; });
    case Function::logical_and: return loop<bool, bool, bool>([](bool a, bool b) { return a && b; });
    case Function::logical_or: return loop<bool, bool, bool>([](bool a, bool b) { return a || b; });
    default: return nullptr;
  }
}

template <class T>
ElementLoop loop_for(Function function, DType result) {
  switch (function) {
    case Function::cast: return visit_dtype(result, []<class To>() { return loop<To, T>(std::identity()); });
    case Function::minimum: return loop<T, T, T>([](T a, T b) { return minimum(a, b); });
    case Function::maximum: return loop<T, T, T>([](T a, T b) { return maximum(a, b); });
    case Function::equal: return loop<bool, T, T>(std::equal_to());
    case Function::less: return loop<bool, T, T>(std::less());
    case Function::less_equal: return loop<bool, T, T>(std::less_equal());
    case Function::where:
      return loop<T, bool, T, T>([](bool condition, T a, T b) { return condition ? a : b; });
    default: break;
  }
  if constexpr (FloatElement<T>) {
    return float_loop<T>(function);
  } else if constexpr (std::is_same_v<T, bool>) {
    return boolean_loop(function);
  } else {
    return integer_loop<T>(function);
  }
}

}  // namespace

std::string_view to_string(Function function) {
  static constexpr std::array kNames = {
      "cast",        "neg",         "abs",         "sqrt",      "exp",     "expm1",      "log",
      "log1p",       "sin",         "cos",         "tan",       "asin",    "acos",       "atan",
      "sinh",        "cosh",        "tanh",        "asinh",     "acosh",   "atanh",      "erf",
      "erfc",        "sigmoid",     "gelu",        "gelu_tanh", "silu",    "hard_swish", "floor",
      "ceil",        "round",       "logical_not", "add",       "sub",     "mul",        "div",
      "rem",         "pow",         "atan2",       "minimum",   "maximum", "equal",      "less",
      "less_equal",  "logical_and", "logical_or",  "bit_and",   "bit_or",  "bit_xor",    "shift_left",
      "shift_right", "position",    "where"};
  static_assert(kNames.size() == static_cast<std::size_t>(Function::where) + 1);
  return kNames.at(static_cast<std::size_t>(function));
}

DType result_dtype(Function function, std::span<const DType> arguments) {
  if (function == Function::where) {
    if (arguments[0] != DType::boolean) fail("where needs a bool condition, not {}", arguments[0]);
    arguments = arguments.subspan(1);
  }
  const DType dtype = arguments.front();
  if (arguments.back() != dtype) {
    fail("{} needs operands of one type, not {} and {}; cast one of them", to_string(function), dtype,
         arguments.back());
  }
  if (element_loop(function, dtype, dtype) == nullptr)
    fail("{} does not take {}", to_string(function), dtype);
  const bool compares =
      function == Function::equal || function == Function::less || function == Function::less_equal;
  return compares ? DType::boolean : dtype;
}

ElementLoop element_loop(Function function, DType argument, DType result) {
  return visit_dtype(argument, [&]<class T>() { return loop_for<T>(function, result); });
}

void refuse_index(std::string_view op, std::int64_t index, std::int64_t extent) {
  fail("{}: index {} is out of range for an axis of extent {}", op, index, extent);
}

}  // namespace plait::ops
