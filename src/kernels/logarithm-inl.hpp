// The logarithm, and the functions that are made of it. With s = (m - 1) / (m + 1), log(m) is 2 atanh(s),
// whose series in s^2 is short.
#if defined(PLAIT_KERNELS_LOGARITHM_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_LOGARITHM_INL_HPP_
#undef PLAIT_KERNELS_LOGARITHM_INL_HPP_
#else
#define PLAIT_KERNELS_LOGARITHM_INL_HPP_
#endif

#include <bit>
#include <numbers>

#include "kernels/exponential-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// log(2) in two parts, of which the first is so short that any exponent times it is exact.
// NOLINTBEGIN(modernize-use-std-numbers)
template <class T>
inline constexpr T kLn2Head = per_type<T>(0x1.62e4p-1, 0x1.62e42fefa38p-1);
// NOLINTEND(modernize-use-std-numbers)
template <class T>
inline constexpr T kLn2Tail = (std::numbers::ln2_v<T> - kLn2Head<T>)+kLn2Low<T>;

/// A positive normal number as 2^n (1 + f), with 1 + f between the square roots of a half and of two.
template <class T>
struct LogReduction {
  Pack<T> n;
  Pack<T> f;

  HWY_INLINE explicit LogReduction(Pack<T> x) {
    constexpr auto kRootHalf = std::bit_cast<Bits<T>>(std::numbers::sqrt2_v<T> / 2);
    constexpr Bits<T> kUnit = Bits<T>{1} << kMantissaBits<T>;
    const Pack<Bits<T>> bits = bit_cast<Bits<T>>(x) + (std::bit_cast<Bits<T>>(T{1}) - kRootHalf);
    n = (bit_cast<T>(shift_right<kMantissaBits<T>>(bits)) | kUnit) - (kUnit + kExponentBias<T>);
    f = bit_cast<T>((bits & (kUnit - 1)) + kRootHalf) - 1;
  }

  HWY_INLINE Pack<T> log() const {
    // 2s is f - s f, so the rounding of s touches only the smaller term.
    const Pack<T> s = f / (f + 2);
    const Pack<T> z = s * s;
    const Pack<T> series =
        polynomial(z, {0.66666776F, 0.39977577F, 0.29871064F},
                   {0.6666666666666735, 0.39999999999410424, 0.28571428743280436, 0.2222219848429728,
                    0.18183568879903964, 0.1531393457519802, 0.14797112152655317});
    return fma(n, kLn2Head<T>, f - fms(s, fnma(z, series, f), n * kLn2Tail<T>));
  }

  /// With a dozen more bits, which a large power needs.
  HWY_INLINE DoubleWord<T> precise_log() const {
    const Pack<T> inverse = Pack<T>(1) / (f + 2);
    const Pack<T> s = f * inverse;
    const Pack<T> s_low = fnma(s, f, f - (s + s)) * inverse;
    const DoubleWord<T> square = exact_product(s, s);
    const Pack<T> z = square.high;
    const DoubleWord<T> cube = exact_product(z, s);
    const DoubleWord<T> third = exact_product(cube.high, 2.0 / 3);
    constexpr T kTwoThirdsLow = per_type<T>(-0x1.555556p-26, 0x1.5555555555555p-55);
    const Pack<T> series =
        fma(z,
            polynomial(z, {0.40000153F, 0.28547093F, 0.23419517F},
                       {0.3999999999999998, 0.2857142857144385, 0.22222222217785298, 0.1818181884468629,
                        0.1538455837379271, 0.1333626682494747, 0.11675729956426799, 0.11982200168328469}),
            kTwoThirdsLow);
    const DoubleWord<T> first = exact_sum(n * kLn2Head<T>, s + s);
    const DoubleWord<T> second = exact_sum(first.high, third.high);
    // The slope of 2 atanh(s) is 2 (1 + z + z^2 + ...).
    Pack<T> low = fma(s_low + s_low, fma(z, z, z) + 1, first.low + second.low);
    low = low + fma(fma(square.low, s, cube.low), 2.0 / 3, third.low);
    return exact_sum(second.high, fma(cube.high, series, fma(n, kLn2Tail<T>, low)));
  }
};

/// `value` where `x` is positive and finite, and the logarithm of `x` elsewhere.
template <class T>
HWY_INLINE Pack<T> with_limits_of_log(Pack<T> x, Pack<T> value) {
  constexpr T kInfinity = Limits<T>::infinity();
  return select(x <= 0, select(x == 0, -kInfinity, Limits<T>::quiet_NaN()), select(x < kInfinity, value, x));
}

template <class T>
HWY_INLINE Pack<T> log(Pack<T> x) {
  if (((x >= Limits<T>::min()) & (x <= Limits<T>::max())).all()) return LogReduction<T>(x).log();
  const PackMask<T> is_denormal = x < Limits<T>::min();
  LogReduction<T> reduced(select(is_denormal, x * 0x1p60, x));
  reduced.n = select(is_denormal, reduced.n - 60, reduced.n);
  return with_limits_of_log(x, reduced.log());
}

template <class T>
HWY_INLINE Pack<T> log1p(Pack<T> x) {
  const Pack<T> sum = x + 1;
  LogReduction<T> reduced(sum);
  // What the sum lost is put back, over 2^n. Nothing that matters is lost beyond 2^60.
  const Pack<T> exponent = Pack<T>(kShifter<T> + kExponentBias<T>) - no_more_than(60, reduced.n);
  const Pack<T> power = bit_cast<T>(shift_left<kMantissaBits<T>>(bit_cast<Bits<T>>(exponent)));
  reduced.f = fma(x - (sum - 1), power, reduced.f);
  const Pack<T> value = reduced.log() | sign_bit(x);
  return ((sum > 0) & (sum <= Limits<T>::max())).all() ? value : with_limits_of_log(sum, value);
}

/// The square of this does not overflow.
template <class T>
inline constexpr T kSquareLimit = per_type<T>(0x1p63, 0x1p511);

template <class T>
HWY_INLINE Partial<T> asinh(Pack<T> x) {
  const Pack<T> a = abs(x);
  return {log1p(fma(a, a / (sqrt(fma(a, a, 1)) + 1), a)) | sign_bit(x), !(a > kSquareLimit<T>)};
}

template <class T>
HWY_INLINE Partial<T> acosh(Pack<T> x) {
  const Pack<T> t = select(x < 1, Limits<T>::quiet_NaN(), x - 1);
  return {log1p(t + sqrt(fma(t, t, t + t))), !(x > kSquareLimit<T>)};
}

template <class T>
HWY_INLINE Pack<T> atanh(Pack<T> x) {
  const Pack<T> a = abs(x);
  return (log1p((a + a) / (Pack<T>(1) - a)) * 0.5) | sign_bit(x);
}

/// A power that the type can hold, such as 10^3, is exact.
template <class T>
HWY_INLINE Partial<T> pow(Pack<T> x, Pack<T> y) {
  // Most powers are squares and cubes. They are products whatever their neighbours are.
  const PackMask<T> is_product = (y == 2) | (y == 3);
  const auto product = [&]() PLAIT_INLINE { return x * x * select(y == 3, x, 1); };
  if (is_product.all()) return {product(), is_product};
  const bool is_ordinary = ((x >= Limits<T>::min()) & (x <= Limits<T>::max()) & !is_product).all();

  const DoubleWord<T> logarithm = LogReduction<T>(abs(x)).precise_log();
  const DoubleWord<T> exponent = exact_product(y, logarithm.high);
  const PackMask<T> is_in_range = abs(exponent.high) < kExpUnderflow<T>;
  // The special cases below would take half as long again.
  if (is_ordinary && is_in_range.all()) [[likely]]
    return {exp(DoubleWord<T>{exponent.high, fma(y, logarithm.low, exponent.low)}), is_in_range};

  const Pack<T> a = abs(x);
  Pack<T> value =
      exp(DoubleWord<T>{select(is_in_range, exponent.high, sign_bit(exponent.high) | kExpUnderflow<T>),
                        select(is_in_range, fma(y, logarithm.low, exponent.low), 0)});
  if (!(x > 0).all()) {
    value = select(a == 0, select(y > 0, 0, select(y < 0, Limits<T>::infinity(), 1)), value);
    const PackMask<T> is_even = floor(y * 0.5) * 2 == y;
    value = select(floor(y) == y, select(is_even, value, value | sign_bit(x)),
                   select(x < 0, Limits<T>::quiet_NaN(), value));
  }
  const PackMask<T> is_finite = (a <= Limits<T>::max()) & (abs(y) <= Limits<T>::max());
  return {select(is_product, product(), value),
          is_product | (is_finite & ((a >= Limits<T>::min()) | (a == 0)))};
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
