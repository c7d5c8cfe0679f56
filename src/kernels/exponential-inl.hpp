// The exponential, and the functions that are made of it. Like those in the headers that follow it, the
// polynomials are minimax fits, whose coefficients were rounded one at a time with the rest fitted again.
#if defined(PLAIT_KERNELS_EXPONENTIAL_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_EXPONENTIAL_INL_HPP_
#undef PLAIT_KERNELS_EXPONENTIAL_INL_HPP_
#else
#define PLAIT_KERNELS_EXPONENTIAL_INL_HPP_
#endif

#include <numbers>

#include "kernels/math-inl.hpp"
#include "kernels/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// What log(2) exceeds its nearest T by.
template <class T>
inline constexpr T kLn2Low = per_type<T>(-0x1.05c61p-29, 0x1.abc9e3b39803fp-56);
/// The exponential of this is finite, and that of one more is not.
template <class T>
inline constexpr T kExpLimit = per_type<T>(88, 709);
/// The exponential of minus this rounds to zero.
template <class T>
inline constexpr T kExpUnderflow = per_type<T>(105, 746);

/// x = n log(2) + rest, with n whole and the rest at most log(2) / 2 in magnitude.
template <class T>
struct ExpReduction {
  Pack<T> shifted;  ///< n + kShifter.
  Pack<T> n;
  Pack<T> rest;  ///< Exact, but for kLn2Low.

  HWY_INLINE explicit ExpReduction(Pack<T> x)
      : shifted(fma(x, std::numbers::log2e, kShifter<T>)),
        n(shifted - kShifter<T>),
        rest(fnma(n, std::numbers::ln2, x)) {}

  /// 2^(n + offset), which must be a normal number.
  HWY_INLINE Pack<T> power(int offset = 0) const {
    return bit_cast<T>(
        shift_left<kMantissaBits<T>>(bit_cast<Bits<T>>(shifted) + (kExponentBias<T> + offset)));
  }

  /// 2^n x. The power is applied in two halves, neither of which overflows or is denormal.
  HWY_INLINE Pack<T> scale(Pack<T> x) const {
    const Pack<Bits<T>> exponents = bit_cast<Bits<T>>(shifted) + 2 * kExponentBias<T>;
    const Pack<Bits<T>> half = shift_right<1>(exponents);
    return x * bit_cast<T>(shift_left<kMantissaBits<T>>(half)) *
           bit_cast<T>(shift_left<kMantissaBits<T>>(exponents - half));
  }

  /// exp(rest) - 1.
  HWY_INLINE Pack<T> growth() const {
    const Pack<T> r = fnma(n, kLn2Low<T>, rest);
    return fma(r * r, series(r), r);
  }

  /// (exp(r) - 1 - r) / r^2.
  static HWY_INLINE Pack<T> series(Pack<T> r) {
    return polynomial(
        r, {0.49999997F, 0.16666546F, 0.04166744F, 0.008366259F, 0.0013870304F},
        {0.5, 0.16666666666666677, 0.04166666666666669, 0.008333333333321822, 0.0013888888888890186,
         0.00019841269885246857, 2.4801587285310215e-05, 2.755724526488853e-06, 2.755732463112065e-07,
         2.510864411075744e-08, 2.0895297272530152e-09});
  }
};

template <class T>
HWY_INLINE Pack<T> exp(Pack<T> x) {
  if constexpr (std::is_same_v<T, float>) {
    return each_vector<static_cast<Floats (*)(Floats)>(exp)>(x);
  } else {
    const ExpReduction<T> reduced(no_more_than(kExpLimit<T> + 1, no_less_than(-kExpUnderflow<T>, x)));
    return reduced.scale(reduced.growth() + 1);
  }
}

/// The error before the last rounding is about a tenth of a unit. `x.high` must be within kExpUnderflow of
/// zero.
template <class T>
HWY_INLINE Pack<T> exp(DoubleWord<T> x) {
  const ExpReduction<T> reduced(x.high);
  const Pack<T> r = reduced.rest;
  const DoubleWord<T> linear = exact_sum<T>(1, r);
  const Pack<T> curve = r * r * ExpReduction<T>::series(r);
  const Pack<T> low = fnma(reduced.n, kLn2Low<T>, x.low);
  return reduced.scale(linear.high + (fma(low, linear.high + curve, linear.low) + curve));
}

/// exp(x) - 1, for x from 0 to kExpLimit.
template <class T>
HWY_INLINE Pack<T> positive_expm1(Pack<T> x) {
  const ExpReduction<T> reduced(x);
  const Pack<T> power = reduced.power();
  return fma(power, reduced.growth(), power - 1);
}

template <class T>
HWY_INLINE Pack<T> expm1(Pack<T> x) {
  // Below -40 the result rounds to -1. Half of it is computed first, since 2^n may overflow where the result
  // does not.
  const ExpReduction<T> reduced(no_more_than(kExpLimit<T> + 1, no_less_than(-40, x)));
  const Pack<T> power = reduced.power(-1);
  const Pack<T> half = fma(power, reduced.growth(), power - 0.5);
  return select(abs(x) < Limits<T>::epsilon() / 2, x, half + half);
}

template <class T>
HWY_INLINE Partial<T> sinh(Pack<T> x) {
  const Pack<T> e = positive_expm1(abs(x));
  return {((e + e / (e + 1)) * 0.5) | sign_bit(x), !(abs(x) > kExpLimit<T>)};
}

template <class T>
HWY_INLINE Partial<T> cosh(Pack<T> x) {
  const ExpReduction<T> reduced(abs(x));
  const Pack<T> half = fma(reduced.power(-1), reduced.growth(), reduced.power(-1));
  return {half + Pack<T>(0.25) / half, !(abs(x) > kExpLimit<T>)};
}

template <class T>
HWY_INLINE Pack<T> tanh(Pack<T> x) {
  // tanh(20) rounds to 1.
  const Pack<T> e = positive_expm1(no_more_than(40, abs(x + x)));
  return (e / (e + 2)) | sign_bit(x);
}

template <class T>
HWY_INLINE Pack<T> sigmoid(Pack<T> x) {
  if constexpr (std::is_same_v<T, float>) {
    return each_vector<static_cast<Floats (*)(Floats)>(sigmoid)>(x);
  } else {
    // Written so that the exponential cannot overflow.
    const Pack<T> small = exp(-abs(x));
    return select(x < 0, small, 1) / (small + 1);
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
