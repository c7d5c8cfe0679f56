// The scalar functions from which element-wise expressions are built.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/element.hpp"

namespace plait::ops {

enum class Function : std::uint8_t {
  // One argument.
  cast,
  neg,
  abs,
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  asin,
  acos,
  atan,
  sinh,
  cosh,
  tanh,
  asinh,
  acosh,
  atanh,
  erf,
  erfc,
  sigmoid,
  gelu,
  gelu_tanh,
  silu,
  hard_swish,
  floor,
  ceil,
  round,
  logical_not,
  // Two.
  add,
  sub,
  mul,
  div,
  rem,
  pow,
  atan2,
  minimum,
  maximum,
  equal,
  less,
  less_equal,
  logical_and,
  logical_or,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,   // Of unsigned integers. Shifting by the width or more gives 0.
  shift_right,  // Likewise.
  position,     // Of int64, as below.
  // Three.
  where,
};

std::string_view to_string(Function function);

constexpr int arity(Function function) {
  if (function == Function::where) return 3;
  return function >= Function::add ? 2 : 1;
}

/// The type of `function`'s result, for any but `cast`. Refuses arguments that it does not take.
DType result_dtype(Function function, std::span<const DType> arguments);

/// Applies a function to `count` contiguous elements of each argument. `result` may be one of them.
using ElementLoop = void (*)(void* result, const void* const* arguments, std::int64_t count);

/// The loop that defines `function` where its last argument is of type `argument`; null if there is none.
ElementLoop element_loop(Function function, DType argument, DType result);

template <class T>
bool is_nan(T value) {
  if constexpr (FloatElement<T>) return std::isnan(static_cast<double>(value));
  return false;
}

// Unlike std::min and std::max, these give NaN if either argument is NaN.
template <class T>
T minimum(T a, T b) {
  return a < b || is_nan(a) ? a : b;
}
template <class T>
T maximum(T a, T b) {
  return a > b || is_nan(a) ? a : b;
}

[[noreturn]] void refuse_index(std::string_view op, std::int64_t index, std::int64_t extent);

/// The position that `index` means along an axis of `extent`. Refuses one out of range, in `op`'s name.
inline std::int64_t position(std::string_view op, std::int64_t index, std::int64_t extent) {
  if (index < -extent || index >= extent) refuse_index(op, index, extent);
  return index < 0 ? index + extent : index;
}

}  // namespace plait::ops
