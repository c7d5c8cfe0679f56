// The error function, and the activations that are made of it.
#if defined(PLAIT_KERNELS_ERROR_FUNCTION_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_ERROR_FUNCTION_INL_HPP_
#undef PLAIT_KERNELS_ERROR_FUNCTION_INL_HPP_
#else
#define PLAIT_KERNELS_ERROR_FUNCTION_INL_HPP_
#endif

#include <numbers>

#include "kernels/exponential-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// erfc(a), given `a` from 0 to the root of kExpUnderflow and, more precisely, minus its square.
template <class T>
HWY_INLINE Pack<T> positive_erfc(Pack<T> a, DoubleWord<T> exponent) {
  // (1 + 2a) exp(a^2) erfc(a) stays between 1 and 1.3, and is smooth in u.
  const Pack<T> u = a / (a + per_type<T>(2, 3));
  const Pack<T> excess =
      u *
      polynomial(u - 0.5,
                 {0.5539568F, -1.4789689F, 1.6296804F, -0.6345527F, -0.46519578F, 0.41699338F, 0.26886168F,
                  -0.23029831F, -0.1807766F, 0.06667593F},
                 {0.5060161165394593,    -1.5545166575772418,   2.728534960326876,    -3.382747381410473,
                  2.9487375335304065,    -1.5257613169172886,   0.008896724352989644, 0.6297308479614296,
                  -0.2924522391202158,   -0.21364348122027552,  0.2119199650531303,   0.08856099041185139,
                  -0.13658221073016746,  -0.056083114513733524, 0.08829131633047274,  0.050297244784399626,
                  -0.054726752252254776, -0.04842436266474759,  0.028025515746923448, 0.03816946855444376,
                  -0.008237370771352823, -0.016564050651747576});
  const Pack<T> gaussian = exp(exponent);
  return fma(excess, gaussian, gaussian) / fma(a, 2, 1);
}

/// erfc of this rounds to zero.
template <class T>
inline constexpr T kErfcUnderflow = per_type<T>(10.1, 27.3);

template <class T>
HWY_INLINE Pack<T> erfc(Pack<T> x) {
  const Pack<T> a = no_more_than(kErfcUnderflow<T>, abs(x));
  const Pack<T> tail = positive_erfc(a, exact_product(-a, a));
  return select(x < 0, Pack<T>(2) - tail, tail);
}

/// erfc(a) from 1 to 4, where erf rounds to 1, as precisely as erf needs it.
HWY_INLINE Floats tail_of_erf(Floats a) {
  static constexpr std::array kLog2 = {-2.6684167F,  -3.8072214F,    -1.2164017F,   -0.059698787F,
                                       0.013946091F, -0.0023767813F, 0.00019550143F};
  return quick_exp2(polynomial(hn::Sub(at_most(splat(4.0F), a), splat(1.0F)), kLog2));
}

template <class T>
HWY_INLINE Pack<T> erf(Pack<T> x) {
  const Pack<T> a = abs(x);
  const Pack<T> near =
      fma(a,
          polynomial(a * a,
                     {0.12837917F, -0.37612626F, 0.11283579F, -0.026853347F, 0.0051871627F, -0.0007997865F,
                      7.8069745e-05F},
                     {0.12837916709551256, -0.37612638903183354, 0.11283791670937436, -0.026866170642030573,
                      0.0052239775972332935, -0.0008548325503556542, 0.00012055280874160542,
                      -1.4924469245642602e-05, 1.644414818438362e-06, -1.618360556812457e-07,
                      1.3613426223485912e-08, -7.598705083748216e-10}),
          a);
  Pack<T> tail;
  if constexpr (std::is_same_v<T, float>) {
    tail = each_vector<tail_of_erf>(a);
  } else {
    // erf(6) rounds to 1.
    const Pack<T> bounded = no_more_than(6, a);
    tail = positive_erfc(bounded, {-bounded * bounded, 0});
  }
  return select(a >= 1, Pack<T>(1) - tail, near) | sign_bit(x);
}

template <class T>
HWY_INLINE Pack<T> gelu(Pack<T> x) {
  if constexpr (std::is_same_v<T, float>) {
    return each_vector<static_cast<Floats (*)(Floats)>(gelu)>(x);
  } else {
    const Pack<T> a = no_more_than(kErfcUnderflow<T> * std::numbers::sqrt2, abs(x));
    const Pack<T> tail = positive_erfc(a * (std::numbers::sqrt2 / 2), exact_product(a * -0.5, a)) * 0.5;
    return x * select(x < 0, tail, Pack<T>(1) - tail);
  }
}

template <class T>
HWY_INLINE Pack<T> gelu_tanh(Pack<T> x) {
  if constexpr (std::is_same_v<T, float>) {
    return each_vector<static_cast<Floats (*)(Floats)>(gelu_tanh)>(x);
  } else {
    constexpr double kRate = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x * sigmoid(x * fma(x * x, 0.044715 * kRate, kRate));
  }
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
