// From run-time element types to C++ types.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <vector>

#include "plait/array.hpp"
#include "plait/error.hpp"
#include "plait/vertex.hpp"

namespace plait {

/// The types that arithmetic across elements is done in.
constexpr bool is_wide_float(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }
constexpr bool is_float(DType dtype) { return dtype == DType::float16 || is_wide_float(dtype); }
constexpr bool is_integer(DType dtype) { return dtype != DType::boolean && !is_float(dtype); }

template <class T>
concept FloatElement = std::is_floating_point_v<T> || std::is_same_v<T, half>;

/// Calls `visitor.template operator()<T>()` with the C++ type of `dtype`.
template <class Visitor>
decltype(auto) visit_dtype(DType dtype, const Visitor& visitor) {
  switch (dtype) {
    case DType::boolean: return visitor.template operator()<bool>();
    case DType::int8: return visitor.template operator()<std::int8_t>();
    case DType::int16: return visitor.template operator()<std::int16_t>();
    case DType::int32: return visitor.template operator()<std::int32_t>();
    case DType::int64: return visitor.template operator()<std::int64_t>();
    case DType::uint8: return visitor.template operator()<std::uint8_t>();
    case DType::uint16: return visitor.template operator()<std::uint16_t>();
    case DType::uint32: return visitor.template operator()<std::uint32_t>();
    case DType::uint64: return visitor.template operator()<std::uint64_t>();
    case DType::float16: return visitor.template operator()<half>();
    case DType::float32: return visitor.template operator()<float>();
    case DType::float64: return visitor.template operator()<double>();
  }
  throw InputError("not an element type");
}

/// Element `index` of memory that need not be aligned, as weights in a mapped file are not.
template <class T>
T load(const void* data, std::int64_t index = 0) {
  if constexpr (std::is_same_v<T, bool>) {
    return load<std::uint8_t>(data, index) != 0;
  } else {
    T value;
    std::memcpy(&value, static_cast<const std::byte*>(data) + index * std::int64_t{sizeof(T)}, sizeof(T));
    return value;
  }
}

template <class T>
void store(void* data, std::int64_t index, T value) {
  std::memcpy(static_cast<std::byte*>(data) + index * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

/// A cast that is defined for every value: floats saturate when they become integers, and NaN gives 0.
template <class To, class From>
To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (std::is_same_v<From, half>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(Limits::min())) return Limits::min();
    return value >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// Element `index` of memory that holds `dtype`, converted to T.
template <class T>
T load_as(DType dtype, const void* data, std::int64_t index = 0) {
  return visit_dtype(dtype, [&]<class From>() { return convert<T>(load<From>(data, index)); });
}

/// Every element of `array`, converted to T.
template <class T>
std::vector<T> to_vector(const Array& array) {
  std::vector<T> values(array.size());
  for (std::int64_t i = 0; i < array.size(); ++i) values[i] = load_as<T>(array.dtype(), array.data(), i);
  return values;
}

/// An array of `dtype` that holds `values`, converted.
template <class T>
Array to_array(DType dtype, const Shape& shape, const std::vector<T>& values) {
  Array array = Array::uninitialized(dtype, shape);
  visit_dtype(dtype, [&]<class To>() {
    for (std::int64_t i = 0; i < array.size(); ++i)
      store(array.mutable_data(), i, convert<To, T>(values.at(i)));
  });
  return array;
}

}  // namespace plait
