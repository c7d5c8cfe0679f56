// Element-wise arithmetic on integers, which wraps round.
#include <functional>
#include <type_traits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/integer.cpp"
#include <hwy/foreach_target.h>

#include "kernels/map_tables.hpp"
#include "kernels/plain_loop-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using ops::Function;

/// An unsigned type that C++ does not promote to int, whose overflow is undefined.
template <class T>
using Wrapping = std::common_type_t<std::make_unsigned_t<T>, unsigned>;

/// Applies `Quick` to each row that has no `Hard` pair, and leaves the others to the reference loop, with its
/// refusals. Both are exact.
template <Function kFunction, class T, class Hard, class Quick>
void map_guarded(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
                 std::int64_t columns) {
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t bytes = row * std::int64_t{sizeof(T)};
    const Rows<const std::byte> from[] = {{arguments[0].at(bytes)}, {arguments[1].at(bytes)}};
    std::make_unsigned_t<T> hard = 0;
    for_each_element<sizeof(T)>(columns, [&](std::int64_t i) PLAIT_INLINE {
      hard |= Hard{}(plait::load<T>(from[0].data, i), plait::load<T>(from[1].data, i));
    });
    if (hard == 0) {
      map_elements<Quick, T, T, T>({result.at(bytes)}, from, 1, columns);
    } else {
      const void* const starts[] = {from[0].data, from[1].data};
      ops::element_loop(kFunction, dtype_of<T>(), dtype_of<T>())(result.at(bytes), starts, columns);
    }
  }
}

/// `hard` returns anything but zero for a pair that `quick` does not take.
template <Function kFunction, class T, class Hard, class Quick>
MapKernel guarded(Hard /*hard*/, Quick /*quick*/) {
  return map_guarded<kFunction, T, Hard, Quick>;
}

/// A quotient of floats truncates to that of the integers, if the dividend is exact as a float.
template <class T>
HWY_INLINE Wrapping<T> quotient(T a, T b) {
  if constexpr (sizeof(T) < 4) {
    return static_cast<int>(static_cast<float>(a) / static_cast<float>(b));
  } else {
    return static_cast<T>(static_cast<double>(a) / static_cast<double>(b));
  }
}

template <class T>
struct IsHardToDivide {
  HWY_INLINE Wrapping<T> operator()(T a, T b) const {
    Wrapping<T> hard = b == 0;
    if constexpr (sizeof(T) == 8)
      hard |= (static_cast<Wrapping<T> >(a) + (std::is_signed_v<T> ? 1ULL << 52 : 0)) >> 53;
    if constexpr (std::is_same_v<T, std::int32_t>) hard |= a == std::numeric_limits<T>::min();
    return hard;
  }
};

/// The functions in which the sign makes no difference, or which take no signed type.
template <class T>
MapKernel find_unsigned(Function function) {
  using W = Wrapping<T>;
  constexpr W kWidth = 8 * sizeof(T);
  switch (function) {
    case Function::neg: return plain_loop<T, T>(std::negate<T>());
    case Function::add: return plain_loop<T, T, T>(std::plus<W>());
    case Function::sub: return plain_loop<T, T, T>(std::minus<W>());
    case Function::mul: return plain_loop<T, T, T>(std::multiplies<W>());
    case Function::bit_and: return plain_loop<T, T, T>(std::bit_and<T>());
    case Function::bit_or: return plain_loop<T, T, T>(std::bit_or<T>());
    case Function::bit_xor: return plain_loop<T, T, T>(std::bit_xor<T>());
    case Function::shift_left:
      return plain_loop<T, T, T>([](W a, W b) { return (b < kWidth ? a : 0) << (b % kWidth); });
    case Function::shift_right:
      return plain_loop<T, T, T>([](W a, W b) { return (b < kWidth ? a : 0) >> (b % kWidth); });
    default: return nullptr;
  }
}

template <class T>
MapKernel find_for_type(Function function) {
  using W = Wrapping<T>;
  if constexpr (std::is_same_v<T, std::int64_t>) {
    if (function == Function::position) {
      constexpr auto kPosition = [](T index, T extent) {
        return static_cast<W>(index) + static_cast<W>(index < 0 ? extent : 0);
      };
      return guarded<Function::position, T>(
          [](T index, T extent) { return decltype(kPosition){}(index, extent) >= static_cast<W>(extent); },
          kPosition);
    }
  }
  switch (function) {
    case Function::abs:
      return plain_loop<T, T>(
          [](T x) { return std::cmp_less(x, 0) ? -static_cast<W>(x) : static_cast<W>(x); });
    case Function::minimum: return plain_loop<T, T, T>([](T a, T b) { return a < b ? a : b; });
    case Function::maximum: return plain_loop<T, T, T>([](T a, T b) { return a > b ? a : b; });
    case Function::div:
      return guarded<Function::div, T>(IsHardToDivide<T>(), [](T a, T b) { return quotient(a, b); });
    case Function::rem:
      return guarded<Function::rem, T>(IsHardToDivide<T>(), [](T a, T b) {
        return static_cast<W>(a) - quotient(a, b) * static_cast<W>(b);
      });
    case Function::pow:
      return guarded<Function::pow, T>([](T /*a*/, W b) { return b >> 3; },
                                       [](W a, W b) {
                                         const auto factor = [&](W power, W bit) PLAIT_INLINE {
                                           return ((power - 1) & -(b >> bit & 1)) + 1;
                                         };
                                         return factor(a, 0) * factor(a * a, 1) * factor(a * a * (a * a), 2);
                                       });
    default: return find_unsigned<std::make_unsigned_t<T> >(function);
  }
}

MapKernel find_integer(Function function, DType dtype) {
  return visit_dtype(dtype, [&]<class T>() -> MapKernel {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) return find_for_type<T>(function);
    return nullptr;
  });
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_integer);
MapKernel integer_kernel(ops::Function function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_integer)(function, dtype);
}

}  // namespace plait::cpu
#endif
