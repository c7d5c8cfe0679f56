// Element-wise functions that take an instruction or two, each over a block that is in the first-level cache.
#include <functional>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/elementwise.cpp"
#include <hwy/foreach_target.h>

#include "kernels/map_tables.hpp"
#include "kernels/plain_loop-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using ops::Function;

template <Function kFunction, class V>
HWY_INLINE V compute(V x) {
  if constexpr (kFunction == Function::neg) return hn::Neg(x);
  if constexpr (kFunction == Function::abs) return hn::Abs(x);
  if constexpr (kFunction == Function::sqrt) return hn::Sqrt(x);
  if constexpr (kFunction == Function::floor) return hn::Floor(x);
  if constexpr (kFunction == Function::ceil) return hn::Ceil(x);
  if constexpr (kFunction == Function::round) return hn::Round(x);
}

template <Function kFunction, class V>
HWY_INLINE V compute(V a, V b) {
  if constexpr (kFunction == Function::add) return hn::Add(a, b);
  if constexpr (kFunction == Function::sub) return hn::Sub(a, b);
  if constexpr (kFunction == Function::mul) return hn::Mul(a, b);
  if constexpr (kFunction == Function::div) return hn::Div(a, b);
  if constexpr (kFunction == Function::minimum) return minimum(a, b);
  if constexpr (kFunction == Function::maximum) return maximum(a, b);
}

template <class T, class Byte>
HWY_INLINE Rows<T> typed(Rows<Byte> rows) {
  return {reinterpret_cast<T*>(rows.data), rows.pitch};
}

template <class T, Function kFunction>
void map(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
         std::int64_t columns) {
  constexpr int kLast = ops::arity(kFunction) - 1;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* a = typed<const T>(arguments[0]).at(row);
    const T* b = typed<const T>(arguments[kLast]).at(row);
    T* into = typed<T>(result).at(row);
    for_each_vector<T>(columns, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
      if constexpr (kLast == 0) {
        store(compute<kFunction>(load(a + i, lanes)), into + i, lanes);
      } else {
        store(compute<kFunction>(load(a + i, lanes), load(b + i, lanes)), into + i, lanes);
      }
    });
  }
}

template <class T>
MapKernel find_arithmetic(Function function) {
  switch (function) {
    case Function::neg: return map<T, Function::neg>;
    case Function::abs: return map<T, Function::abs>;
    case Function::sqrt: return map<T, Function::sqrt>;
    case Function::floor: return map<T, Function::floor>;
    case Function::ceil: return map<T, Function::ceil>;
    case Function::round: return map<T, Function::round>;
    case Function::add: return map<T, Function::add>;
    case Function::sub: return map<T, Function::sub>;
    case Function::mul: return map<T, Function::mul>;
    case Function::div: return map<T, Function::div>;
    case Function::minimum: return map<T, Function::minimum>;
    case Function::maximum: return map<T, Function::maximum>;
    default: return transcendental_kernel(function, dtype_of<T>());
  }
}

using Byte = std::uint8_t;

/// Any byte but zero is true.
MapKernel find_logic(Function function) {
  switch (function) {
    case Function::logical_not: return plain_loop<Byte, Byte>([](Byte x) { return x == 0; });
    case Function::logical_and:
    case Function::minimum:
      return plain_loop<Byte, Byte, Byte>([](Byte a, Byte b) { return std::min(a, b) != 0; });
    case Function::logical_or:
    case Function::maximum: return plain_loop<Byte, Byte, Byte>([](Byte a, Byte b) { return (a | b) != 0; });
    case Function::equal:
      return plain_loop<Byte, Byte, Byte>([](Byte a, Byte b) { return (a == 0) == (b == 0); });
    case Function::less:
      return plain_loop<Byte, Byte, Byte>([](Byte a, Byte b) { return Byte{a != 0} < Byte{b != 0}; });
    case Function::less_equal:
      return plain_loop<Byte, Byte, Byte>([](Byte a, Byte b) { return Byte{a != 0} <= Byte{b != 0}; });
    default: return nullptr;
  }
}

template <class Bits>
MapKernel find_where() {
  return plain_loop<Bits, Byte, Bits, Bits>(
      [](Byte condition, Bits a, Bits b) { return condition != 0 ? a : b; });
}

template <class T>
MapKernel find_for_type(Function function) {
  if (function == Function::where) return find_where<hwy::UnsignedFromSize<sizeof(T)>>();
  if constexpr (std::is_same_v<T, half>) {
    return nullptr;  // The pass widen-float16 leaves no arithmetic on it.
  } else if constexpr (std::is_same_v<T, bool>) {
    return find_logic(function);
  } else {
    if (function == Function::equal) return plain_loop<Byte, T, T>(std::equal_to());
    if (function == Function::less) return plain_loop<Byte, T, T>(std::less());
    if (function == Function::less_equal) return plain_loop<Byte, T, T>(std::less_equal());
    if constexpr (std::is_integral_v<T>) {
      return integer_kernel(function, dtype_of<T>());
    } else {
      return find_arithmetic<T>(function);
    }
  }
}

MapKernel find_map(Function function, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() { return find_for_type<T>(function); });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_map);
MapKernel map_kernel(ops::Function function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_map)(function, dtype);
}

}  // namespace plait::cpu
#endif
