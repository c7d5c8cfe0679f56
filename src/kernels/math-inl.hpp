// Activations of one float vector, for kernels to apply in their registers. Each is right for every input.
#if defined(PLAIT_KERNELS_MATH_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_MATH_INL_HPP_
#undef PLAIT_KERNELS_MATH_INL_HPP_
#else
#define PLAIT_KERNELS_MATH_INL_HPP_
#endif

#include <numbers>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

using Floats = Vec<float>;

/// The coefficients start with the constant term.
template <std::size_t kCount>
HWY_INLINE Floats polynomial(Floats x, const std::array<float, kCount>& coefficients) {
  Floats sum = splat(coefficients.back());
  PLAIT_UNROLL for (std::size_t i = 2; i <= kCount; ++i) sum =
      hn::MulAdd(sum, x, splat(coefficients[kCount - i]));
  return sum;
}

/// Adding this rounds a number to a whole one, and leaves that in the low bits as a biased exponent.
inline constexpr float kExponentShifter = 0x1.8p23F + 127;

/// This takes half the instructions of Highway's exp, which matters since activations are made of it.
HWY_INLINE Floats exp(Floats x) {
  // exp(100) has overflowed. The masked scores of a softmax come to zero without an underflow, which is slow
  // on some processors: their lanes are left out, or else both halves of 2^n are zero.
  x = at_most(splat(100.0F), HWY_TARGET == HWY_AVX3 ? x : at_least(splat(-176.0F), x));
  // x = n log(2) + r, with log(2) in two parts.
  const Floats shifter = splat(kExponentShifter);
  const Floats shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), shifter);
  const Floats n = hn::Sub(shifted, shifter);
  // NOLINTNEXTLINE(modernize-use-std-numbers): the first part of log(2) has few bits, on purpose
  const Floats r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  // A Chebyshev fit of (exp(r) - 1) / r.
  static constexpr std::array kSeries = {1.00000001F,   0.500000005F,   0.166665050F,
                                         0.0416663524F, 0.00836917717F, 0.00139411491F};
  const Floats mantissa = hn::MulAdd(polynomial(r, kSeries), r, splat(1.0F));
#if HWY_TARGET == HWY_AVX3
  return Floats{_mm512_maskz_scalef_ps(hn::Not(hn::Lt(x, splat(-105.0F))).raw, mantissa.raw, n.raw)};
#else
  // 2^n is applied in two halves, neither of which is denormal.
  const Tag<std::uint32_t> words;
  const auto exponents = hn::Add(hn::BitCast(words, shifted), hn::Set(words, 127));
  const auto half = hn::ShiftRight<1>(exponents);
  const auto power = [](auto exponent)
                         PLAIT_INLINE { return hn::BitCast(Tag<float>(), hn::ShiftLeft<23>(exponent)); };
  return hn::Mul(hn::Mul(mantissa, power(half)), power(hn::Sub(exponents, half)));
#endif
}

/// 2^x for x up to 0, within about 2e-7 of its value, and zero from about where it would be denormal.
HWY_INLINE Floats quick_exp2(Floats x) {
  // The biased exponent of -127 makes a zero.
  const Floats shifter = splat(kExponentShifter);
  x = at_least(splat(-127.0F), x);
  const Floats shifted = hn::Add(x, shifter);
  // A minimax fit on [-1/2, 1/2].
  // NOLINTNEXTLINE(modernize-use-std-numbers): fitted, so only near log(2)
  constexpr float kSlope = 0.693146978F;
  static constexpr std::array kSeries = {1.0F,          kSlope,         0.24022242F,
                                         0.0555073376F, 0.00967151798F, 0.00132647423F};
  const auto power = hn::ShiftLeft<23>(hn::BitCast(Tag<std::uint32_t>(), shifted));
  return hn::Mul(polynomial(hn::Sub(x, hn::Sub(shifted, shifter)), kSeries),
                 hn::BitCast(Tag<float>(), power));
}

HWY_INLINE Floats sigmoid(Floats x) {
  // Written so that the exponential cannot overflow.
  const Floats one = splat(1.0F);
  const Floats small = exp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0.0F)), small, one), hn::Add(one, small));
}

/// The error is within 2e-7 |x|, like the form with erf in float32, but with one polynomial in place of two.
HWY_INLINE Floats gelu(Floats x) {
  // A fit of log2 of the normal distribution's tail beyond |x|, weighted by that tail. It falls for ever.
  static constexpr std::array kTail = {-1.0F,           -1.15110769F,     -0.459178543F,    -0.0526094097F,
                                       0.00725832558F,  -0.000307992564F, -0.000107362121F, 2.13702961e-05F,
                                       -1.23939007e-06F};
  const Floats tail = quick_exp2(polynomial(hn::Abs(x), kTail));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0.0F)), tail, hn::Sub(splat(1.0F), tail)));
}

HWY_INLINE Floats gelu_tanh(Floats x) {
  // (1 + tanh(u)) / 2 is 1 / (1 + exp(-2u)), which does not cancel where u is negative.
  constexpr double kRate = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * std::numbers::log2e;
  const Floats rate = hn::MulAdd(hn::Mul(x, x), splat<float>(-0.044715 * kRate), splat<float>(-kRate));
  const Floats small = quick_exp2(hn::Mul(hn::Abs(x), rate));
  const Floats one = splat(1.0F);
  return hn::Div(hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0.0F)), small, one)), hn::Add(one, small));
}

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
