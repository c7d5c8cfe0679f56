// The circular functions and their inverses.
#if defined(PLAIT_KERNELS_TRIGONOMETRY_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_TRIGONOMETRY_INL_HPP_
#undef PLAIT_KERNELS_TRIGONOMETRY_INL_HPP_
#else
#define PLAIT_KERNELS_TRIGONOMETRY_INL_HPP_
#endif

#include <numbers>

#include "kernels/pack-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// pi / 2 as a sum of three parts.
template <class T>
inline constexpr std::array<T, 3> kHalfPi = {std::numbers::pi_v<T> / 2,
                                             per_type<T>(-0x1.777a5cp-25, 0x1.1a62633145c07p-54),
                                             per_type<T>(-0x1.ee59dap-50, -0x1.f1976b7ed8fbcp-110)};

/// `quarters` times pi / 2, less `angle`.
template <class T>
HWY_INLINE Pack<T> subtract_from_turns(int quarters, Pack<T> angle) {
  return (Pack<T>(quarters * kHalfPi<T>[1]) - angle) + quarters * kHalfPi<T>[0];
}

/// Up to here three parts of pi are enough, and the rest exceeds pi / 4 by no more than the 6% that the fits
/// allow.
template <class T>
HWY_INLINE PackMask<T> is_reducible(Pack<T> x) {
  return !(abs(x) > per_type<T>(0x1p20, 0x1p40));
}

/// |x| as a whole number of quarter turns and a rest, of which it has the sine and the cosine.
template <class T>
struct QuarterTurns {
  Pack<T> count;  ///< In the low bits.
  Pack<T> sine;
  Pack<T> cosine;

  HWY_INLINE explicit QuarterTurns(Pack<T> x) {
    count = fma(abs(x), 2 * std::numbers::inv_pi, kShifter<T>);
    const Pack<T> n = count - kShifter<T>;
    const Pack<T> r = fnma(n, kHalfPi<T>[2], fnma(n, kHalfPi<T>[1], fnma(n, kHalfPi<T>[0], abs(x))));
    const Pack<T> z = r * r;
    sine = fma(r * z,
               polynomial(z, {-0.1666665F, 0.008331842F, -0.00019474053F},
                          {-0.16666666666666594, 0.008333333333313117, -0.00019841269822577459,
                           2.7557311258044444e-06, -2.5050388753254618e-08, 1.5876061406592894e-10}),
               r);
    cosine = fma(z,
                 polynomial(z, {-0.5F, 0.041666638F, -0.0013886946F, 2.4391418e-05F},
                            {-0.5, 0.04166666666666652, -0.0013888888888860555, 2.4801587281290007e-05,
                             -2.755731206762124e-07, 2.087542369642239e-09, -1.1344691113546651e-11}),
                 1);
  }

  /// The sine of the rest plus `turns`, which is like `count`.
  HWY_INLINE Pack<T> sine_after(Pack<T> turns) const {
    const Pack<T> sign = sign_bit(bit_cast<T>(shift_left<8 * sizeof(T) - 2>(bit_cast<Bits<T>>(turns))));
    return select(has_bit<0>(turns), cosine, sine) ^ sign;
  }
};

template <class T>
HWY_INLINE Partial<T> sin(Pack<T> x) {
  const QuarterTurns<T> turns(x);
  return {turns.sine_after(turns.count) ^ sign_bit(x), is_reducible(x)};
}

template <class T>
HWY_INLINE Partial<T> cos(Pack<T> x) {
  const QuarterTurns<T> turns(x);
  return {turns.sine_after(turns.count + 1), is_reducible(x)};
}

template <class T>
HWY_INLINE Partial<T> tan(Pack<T> x) {
  const QuarterTurns<T> turns(x);
  const PackMask<T> is_odd = has_bit<0>(turns.count);
  return {
      (select(is_odd, -turns.cosine, turns.sine) / select(is_odd, turns.sine, turns.cosine)) ^ sign_bit(x),
      is_reducible(x)};
}

/// The arctangent of `t` from 0 to 1, or where `is_steep` that of 1 / t.
template <class T>
HWY_INLINE Pack<T> angle_of_slope(Pack<T> t, PackMask<T> is_steep) {
  const Pack<T> z = t * t;
  const Pack<T> angle = fma(
      t * z,
      polynomial(
          z,
          {-0.33333153F, 0.19993769F, -0.14211023F, 0.10665881F, -0.07551957F, 0.043208886F, -0.016366132F,
           0.00292025F},
          {-0.3333333333333307,   0.19999999999951765,   -0.14285714282588996,    0.11111111007364728,
           -0.09090907008123707,  0.07692279891930834,   -0.06666404442803671,    0.05880529899316456,
           -0.05253527101559749,  0.04722349223537313,   -0.04219245376521948,    0.03664318934974094,
           -0.02990578480436167,  0.02198711422310299,   -0.013902603524088085,   0.00719789693960171,
           -0.002885611911974464, 0.0008315592383910658, -0.00015221083385488855, 1.3229949191171453e-05}),
      t);
  return select(is_steep, subtract_from_turns(1, angle), angle);
}

template <class T>
HWY_INLINE Pack<T> atan(Pack<T> x) {
  const Pack<T> a = abs(x);
  return angle_of_slope(select(a > 1, Pack<T>(1) / a, a), a > 1) | sign_bit(x);
}

template <class T>
HWY_INLINE Pack<T> atan2(Pack<T> y, Pack<T> x) {
  const PackMask<T> is_steep = abs(y) > abs(x);
  const Pack<T> smaller = abs(select(is_steep, x, y));
  const Pack<T> larger = abs(select(is_steep, y, x));
  // Two zeros or two infinities have no quotient.
  const Pack<T> angle =
      angle_of_slope(select(smaller == larger, select(larger == 0, 0, 1), smaller / larger), is_steep);
  return select(has_bit<8 * sizeof(T) - 1>(x), subtract_from_turns(2, angle), angle) | sign_bit(y);
}

/// asin(a) for `a` up to 1/2, and acos(a) / 2 above that, which is asin(sqrt((1 - a) / 2)).
template <class T>
HWY_INLINE Pack<T> reduced_asin(Pack<T> a) {
  const Pack<T> z = select(a > 0.5, fnma(a, 0.5, 0.5), a * a);
  const Pack<T> s = select(a > 0.5, sqrt(z), a);
  return fma(
      s * z,
      polynomial(z, {0.16666754F, 0.07495253F, 0.04547591F, 0.024152815F, 0.042210512F},
                 {0.16666666666665383, 0.07500000000342925, 0.04464285682356877, 0.03038195932799193,
                  0.022371753596720112, 0.01735977005426963, 0.013884608411395025, 0.012173216760729787,
                  0.006511113104998291, 0.019573221989400064, -0.01629303796612929, 0.031958279376838414}),
      s);
}

template <class T>
HWY_INLINE Pack<T> asin(Pack<T> x) {
  const Pack<T> angle = reduced_asin(abs(x));
  return select(abs(x) > 0.5, subtract_from_turns(1, angle + angle), angle) | sign_bit(x);
}

template <class T>
HWY_INLINE Pack<T> acos(Pack<T> x) {
  const Pack<T> angle = reduced_asin(abs(x));
  const Pack<T> far = select(x < 0, subtract_from_turns(2, angle + angle), angle + angle);
  return select(abs(x) > 0.5, far, subtract_from_turns(1, angle | sign_bit(x)));
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
