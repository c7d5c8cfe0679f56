#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "plait/export.hpp"

namespace plait {

/// The type of a tensor's elements. `float16` is IEEE binary16; a `boolean` takes one byte, 0 or 1.
enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  float32,
  float64,
};

/// NumPy's name for the type, such as "float32" or "bool".
PLAIT_API std::string_view to_string(DType dtype);

/// Bytes per element.
PLAIT_API std::size_t size_of(DType dtype);

/// The element type that matches a C++ arithmetic type.
template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) return DType::boolean;
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
  switch (sizeof(T)) {
    case 1: return std::is_signed_v<T> ? DType::int8 : DType::uint8;
    case 2: return std::is_signed_v<T> ? DType::int16 : DType::uint16;
    case 4: return std::is_signed_v<T> ? DType::int32 : DType::uint32;
    default: return std::is_signed_v<T> ? DType::int64 : DType::uint64;
  }
}

}  // namespace plait
