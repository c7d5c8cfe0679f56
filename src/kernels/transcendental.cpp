// Element-wise functions that take a formula. Highway's own hold only within a range.
// Every element goes through the same instructions, so its result depends on nothing else.
#include <algorithm>
#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/transcendental.cpp"
#include <hwy/foreach_target.h>

#include "kernels/error_function-inl.hpp"
#include "kernels/logarithm-inl.hpp"
#include "kernels/map_tables.hpp"
#include "kernels/trigonometry-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using ops::Function;

#if !HWY_NATIVE_FMA
// The formulas need fused multiply-adds, and without vectors the C library is as quick.
MapKernel find_transcendental(Function /*function*/, DType /*dtype*/) { return nullptr; }
#else

/// C's fmod, which is exact.
template <class T>
HWY_INLINE Partial<T> rem(Pack<T> x, Pack<T> y) {
  const Pack<T> divisor = abs(y);
  // The division may round up to a whole number, which is then one too many.
  const Pack<T> quotient = floor(abs(x) / divisor);
  const Pack<T> rest = fnma(quotient, divisor, abs(x));
  return {select(rest < 0, rest + divisor, rest) | sign_bit(x),
          (quotient < kShifter<T>)&(divisor <= Limits<T>::max())};
}

template <Function kFunction, class T>
HWY_INLINE auto compute(Pack<T> x, [[maybe_unused]] Pack<T> y) {
  if constexpr (kFunction == Function::exp) return exp(x);
  if constexpr (kFunction == Function::expm1) return expm1(x);
  if constexpr (kFunction == Function::log) return log(x);
  if constexpr (kFunction == Function::log1p) return log1p(x);
  if constexpr (kFunction == Function::sin) return sin(x);
  if constexpr (kFunction == Function::cos) return cos(x);
  if constexpr (kFunction == Function::tan) return tan(x);
  if constexpr (kFunction == Function::asin) return asin(x);
  if constexpr (kFunction == Function::acos) return acos(x);
  if constexpr (kFunction == Function::atan) return atan(x);
  if constexpr (kFunction == Function::sinh) return sinh(x);
  if constexpr (kFunction == Function::cosh) return cosh(x);
  if constexpr (kFunction == Function::tanh) return tanh(x);
  if constexpr (kFunction == Function::asinh) return asinh(x);
  if constexpr (kFunction == Function::acosh) return acosh(x);
  if constexpr (kFunction == Function::atanh) return atanh(x);
  if constexpr (kFunction == Function::erf) return erf(x);
  if constexpr (kFunction == Function::erfc) return erfc(x);
  if constexpr (kFunction == Function::sigmoid) return sigmoid(x);
  if constexpr (kFunction == Function::gelu) return gelu(x);
  if constexpr (kFunction == Function::gelu_tanh) return gelu_tanh(x);
  if constexpr (kFunction == Function::silu) return x / (exp(-x) + 1);
  if constexpr (kFunction == Function::hard_swish)
    return no_more_than(6, no_less_than(0, x + 3)) * (1.0 / 6) * x;
  if constexpr (kFunction == Function::rem) return rem(x, y);
  if constexpr (kFunction == Function::pow) return pow(x, y);
  if constexpr (kFunction == Function::atan2) return atan2(x, y);
}

template <class T>
using Elements = std::array<T, Pack<T>::kSize>;

/// Stores `values`, but the reference loop's result where `holds` is zero.
template <class T>
HWY_NOINLINE void store_mended(Function function, const Elements<T>& values, const Elements<T>& holds,
                               const T* a, const T* b, T* into) {
  const ops::ElementLoop reference = ops::element_loop(function, dtype_of<T>(), dtype_of<T>());
  for (std::size_t i = 0; i < values.size(); ++i) {
    const void* const arguments[] = {a + i, b + i};
    if (holds[i] == 0) {
      reference(into + i, arguments, 1);
    } else {
      into[i] = values[i];
    }
  }
}

/// `count` is a multiple of a Pack's size.
template <class T, Function kFunction>
HWY_NOINLINE void map_packs(const T* a, const T* b, T* into, std::int64_t count) {
  for (std::int64_t i = 0; i < count; i += Pack<T>::kSize) {
    const auto result = compute<kFunction>(Pack<T>::from(a + i), Pack<T>::from(b + i));
    if constexpr (std::is_same_v<decltype(result), const Pack<T> >) {
      result.store_to(into + i);
    } else if (result.holds.all()) [[likely]] {
      result.value.store_to(into + i);
    } else {
      Elements<T> values;
      Elements<T> holds;
      result.value.store_to(values.data());
      select(result.holds, 1, 0).store_to(holds.data());
      store_mended(kFunction, values, holds, a + i, b + i, into + i);
    }
  }
}

template <class T>
using PackLoop = void (*)(const T* a, const T* b, T* into, std::int64_t count);

/// For less than a Pack, which it fills up with the first element, since that takes no path that the others
/// do not.
template <class T>
HWY_NOINLINE void map_remainder(PackLoop<T> loop, const T* a, const T* b, T* into, std::int64_t count) {
  alignas(64) std::array<Elements<T>, 2> padded;
  Pack<T>(*a).store_to(padded[0].data());
  Pack<T>(*b).store_to(padded[1].data());
  copy_elements(a, padded[0].data(), count);
  copy_elements(b, padded[1].data(), count);
  loop(padded[0].data(), padded[1].data(), padded[0].data(), Pack<T>::kSize);
  copy_elements(padded[0].data(), into, count);
}

template <class T, Function kFunction>
void map(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
         std::int64_t columns) {
  // Rows that touch have one remainder between them.
  if (result.pitch == columns && arguments[0].pitch == columns &&
      arguments[ops::arity(kFunction) - 1].pitch == columns)
    columns *= std::exchange(rows, 1);
  const std::int64_t whole = columns & -Pack<T>::kSize;
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::int64_t bytes = row * std::int64_t{sizeof(T)};
    const auto* a = reinterpret_cast<const T*>(arguments[0].at(bytes));
    const auto* b = reinterpret_cast<const T*>(arguments[ops::arity(kFunction) - 1].at(bytes));
    auto* into = reinterpret_cast<T*>(result.at(bytes));
    map_packs<T, kFunction>(a, b, into, whole);
    if (whole < columns)
      map_remainder(map_packs<T, kFunction>, a + whole, b + whole, into + whole, columns - whole);
  }
}

template <class T, Function... kFunctions>
MapKernel find_among(Function function) {
  MapKernel found = nullptr;
  ((found = function == kFunctions ? map<T, kFunctions> : found), ...);
  return found;
}

template <class T>
MapKernel find_for_type(Function function) {
  using enum Function;
  return find_among<T, exp, expm1, log, log1p, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh,
                    acosh, atanh, erf, erfc, sigmoid, gelu, gelu_tanh, silu, hard_swish, rem, pow, atan2>(
      function);
}

MapKernel find_transcendental(Function function, DType dtype) {
  return dtype == DType::float32 ? find_for_type<float>(function) : find_for_type<double>(function);
}
#endif

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_transcendental);
MapKernel transcendental_kernel(ops::Function function, DType dtype) {
  return HWY_DYNAMIC_DISPATCH(find_transcendental)(function, dtype);
}

}  // namespace plait::cpu
#endif
