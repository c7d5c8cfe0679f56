// Element types, and the conversion of the host's numbers to them.
#include <bit>

#include "bridge.hpp"
#include "plait/vertex.hpp"

namespace poplar::detail {
namespace {

using plait::DType;

// Any number must pass through a long double unchanged.
static_assert(std::numeric_limits<long double>::digits >= 64);

DType integer_dtype(std::size_t width, bool is_signed) {
  constexpr std::array kSigned = {DType::int8, DType::int16, DType::int32, DType::int64};
  constexpr std::array kUnsigned = {DType::uint8, DType::uint16, DType::uint32, DType::uint64};
  return (is_signed ? kSigned : kUnsigned).at(std::countr_zero(width));
}

DType dtype_of(const Numbers& numbers) {
  if (numbers.is_float) return numbers.width == sizeof(float) ? DType::float32 : DType::float64;
  return integer_dtype(numbers.width, numbers.is_signed);
}

/// Calls `visit` with a value of the C++ type that stores `dtype`.
template <class Visit>
auto visit_dtype(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::boolean: return visit(bool{});
    case DType::int8: return visit(std::int8_t{});
    case DType::int16: return visit(std::int16_t{});
    case DType::int32: return visit(std::int32_t{});
    case DType::int64: return visit(std::int64_t{});
    case DType::uint8: return visit(std::uint8_t{});
    case DType::uint16: return visit(std::uint16_t{});
    case DType::uint32: return visit(std::uint32_t{});
    case DType::uint64: return visit(std::uint64_t{});
    case DType::float16: return visit(plait::half{});
    case DType::float32: return visit(float{});
    default: return visit(double{});
  }
}

template <class T>
long double load(const void* elements, std::size_t index) {
  T element;
  std::memcpy(&element, static_cast<const char*>(elements) + index * sizeof(T), sizeof(T));
  return element;
}

/// Converts as C++ does, so that -1 may stand for the largest unsigned; but refuses to lose an integer's high
/// bits.
template <class T>
T convert(long double number) {
  if constexpr (!std::is_integral_v<T> || std::is_same_v<T, bool>) {
    return static_cast<T>(number);
  } else {
    const bool fits = number >= std::numeric_limits<std::make_signed_t<T>>::min() &&
                      number <= std::numeric_limits<std::make_unsigned_t<T>>::max();
    if (!fits) fail<type_error>("the number ", number, " does not fit ", to_string(plait::dtype_of<T>()));
    return number < 0 ? static_cast<T>(static_cast<std::int64_t>(number))
                      : static_cast<T>(static_cast<std::uint64_t>(number));
  }
}

}  // namespace

DType Access::dtype(const Type& type) {
  switch (type.kind_) {
    case Type::Kind::boolean: return DType::boolean;
    case Type::Kind::signed_integer: return integer_dtype(type.size_, true);
    case Type::Kind::unsigned_integer: return integer_dtype(type.size_, false);
    case Type::Kind::floating: return type == HALF ? DType::float16 : DType::float32;
    case Type::Kind::none: break;
  }
  fail<type_error>("the Type is empty: nothing was assigned to it");
}

Type to_type(DType dtype) {
  for (const Type& type : {BOOL, SIGNED_CHAR, UNSIGNED_CHAR, SHORT, UNSIGNED_SHORT, INT, UNSIGNED_INT,
                           LONGLONG, UNSIGNED_LONGLONG, HALF}) {
    if (Access::dtype(type) == dtype) return type;
  }
  return FLOAT;
}

plait::Array to_array(const Numbers& numbers, std::size_t count) {
  return to_array(numbers, count, dtype_of(numbers));
}

plait::Array to_array(const Numbers& numbers, std::size_t count, DType dtype) {
  if (numbers.form == Numbers::Form::list && numbers.count != count) {
    fail<tensor_creation_error>(numbers.count, " values were given for ", count, " elements");
  }
  if (numbers.data == nullptr && count > 0) fail<tensor_creation_error>("the pointer to the values is null");

  const auto read = visit_dtype(dtype_of(numbers), []<class From>(From) { return &load<From>; });
  const std::size_t step = numbers.form == Numbers::Form::one ? 0 : 1;
  plait::Array array = plait::Array::uninitialized(dtype, {to_signed(count)});
  const auto fill = [&]<class To>(To) {
    auto* elements = static_cast<To*>(array.mutable_data());
    for (std::size_t i = 0; i < count; ++i) elements[i] = convert<To>(read(numbers.data, i * step));
  };
  visit_dtype(dtype, fill);
  return array;
}

}  // namespace poplar::detail

// The halves may lie at any address, as in a buffer of char.

void poplar::copyFloatToDeviceHalf(const Target& /*target*/, const float* from, void* into,
                                   std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    const plait::half half = from[i];
    std::memcpy(static_cast<char*>(into) + i * sizeof half, &half, sizeof half);
  }
}

void poplar::copyDeviceHalfToFloat(const Target& /*target*/, const void* from, float* into,
                                   std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    into[i] = static_cast<float>(detail::load<plait::half>(from, i));
  }
}
