// A few vectors that are worked on in step, with operators. A formula of tens of dependent instructions would
// leave the processor waiting, were it applied to one vector at a time.
#if defined(PLAIT_KERNELS_PACK_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_PACK_INL_HPP_
#undef PLAIT_KERNELS_PACK_INL_HPP_
#else
#define PLAIT_KERNELS_PACK_INL_HPP_
#endif

#include <limits>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// A formula keeps about six values alive, and each takes this many registers.
inline constexpr int kPackVectors = kRegisters / 8;

/// Returns a `Result` whose vector `i` is `expression`.
#define PLAIT_EACH(Result, expression)                                           \
  Result each;                                                                   \
  PLAIT_UNROLL for (int i = 0; i < kPackVectors; ++i) each.part[i] = expression; \
  return each

template <class T>
struct PackMask {
  hn::Mask<Tag<T>> part[kPackVectors];

  HWY_INLINE PackMask() {}  // NOLINT(modernize-use-equals-default): that would lack the target's attributes
  HWY_INLINE PackMask operator&(PackMask b) const { PLAIT_EACH(PackMask, hn::And(part[i], b.part[i])); }
  HWY_INLINE PackMask operator|(PackMask b) const { PLAIT_EACH(PackMask, hn::Or(part[i], b.part[i])); }
  HWY_INLINE PackMask operator!() const { PLAIT_EACH(PackMask, hn::Not(part[i])); }

  HWY_INLINE bool all() const {
    auto every = part[0];
    PLAIT_UNROLL for (int i = 1; i < kPackVectors; ++i) every = hn::And(every, part[i]);
    return hn::AllTrue(Tag<T>(), every);
  }
};

template <class T>
struct Pack {
  static constexpr std::int64_t kSize = kPackVectors * kLanes<T>;

  Vec<T> part[kPackVectors];

  HWY_INLINE Pack() {}  // NOLINT(modernize-use-equals-default): that would lack the target's attributes
  template <class Number>
    requires std::is_arithmetic_v<Number>
  HWY_INLINE Pack(Number number) {  // NOLINT(google-explicit-constructor): so that formulas can hold numbers
    PLAIT_UNROLL for (Vec<T>& vector : part) vector = splat(static_cast<T>(number));
  }

  static HWY_INLINE Pack from(const T* elements) { PLAIT_EACH(Pack, load(elements + i * kLanes<T>)); }
  HWY_INLINE void store_to(T* elements) const {
    PLAIT_UNROLL for (int i = 0; i < kPackVectors; ++i) store(part[i], elements + i * kLanes<T>);
  }

  HWY_INLINE Pack operator-() const { PLAIT_EACH(Pack, hn::Neg(part[i])); }
  HWY_INLINE Pack operator+(Pack b) const { PLAIT_EACH(Pack, hn::Add(part[i], b.part[i])); }
  HWY_INLINE Pack operator-(Pack b) const { PLAIT_EACH(Pack, hn::Sub(part[i], b.part[i])); }
  HWY_INLINE Pack operator*(Pack b) const { PLAIT_EACH(Pack, hn::Mul(part[i], b.part[i])); }
  HWY_INLINE Pack operator/(Pack b) const { PLAIT_EACH(Pack, hn::Div(part[i], b.part[i])); }
  HWY_INLINE Pack operator&(Pack b) const { PLAIT_EACH(Pack, hn::And(part[i], b.part[i])); }
  HWY_INLINE Pack operator|(Pack b) const { PLAIT_EACH(Pack, hn::Or(part[i], b.part[i])); }
  HWY_INLINE Pack operator^(Pack b) const { PLAIT_EACH(Pack, hn::Xor(part[i], b.part[i])); }

  HWY_INLINE PackMask<T> operator==(Pack b) const { PLAIT_EACH(PackMask<T>, hn::Eq(part[i], b.part[i])); }
  HWY_INLINE PackMask<T> operator<(Pack b) const { PLAIT_EACH(PackMask<T>, hn::Lt(part[i], b.part[i])); }
  HWY_INLINE PackMask<T> operator<=(Pack b) const { PLAIT_EACH(PackMask<T>, hn::Le(part[i], b.part[i])); }
  HWY_INLINE PackMask<T> operator>(Pack b) const { return b < *this; }
  HWY_INLINE PackMask<T> operator>=(Pack b) const { return b <= *this; }
};

/// A parameter that takes a Pack or a number.
template <class T>
using Like = std::type_identity_t<Pack<T>>;
template <class T>
using Bits = hwy::MakeUnsigned<T>;
template <class T>
using Limits = std::numeric_limits<T>;

template <class T>
inline constexpr int kMantissaBits = Limits<T>::digits - 1;
template <class T>
inline constexpr int kExponentBias = Limits<T>::max_exponent - 1;
/// Adding this rounds a number to a whole one, which it leaves in the low bits.
template <class T>
inline constexpr auto kShifter = static_cast<T>(Bits<T>{3} << (kMantissaBits<T> - 1));

/// A constant that differs between float and double.
template <class T>
consteval T per_type(double for_float, double for_double) {
  return static_cast<T>(std::is_same_v<T, float> ? for_float : for_double);
}

// clang-format off
template <class T> HWY_INLINE Pack<T> abs(Pack<T> x) { PLAIT_EACH(Pack<T>, hn::Abs(x.part[i])); }
template <class T> HWY_INLINE Pack<T> sqrt(Pack<T> x) { PLAIT_EACH(Pack<T>, hn::Sqrt(x.part[i])); }
template <class T> HWY_INLINE Pack<T> floor(Pack<T> x) { PLAIT_EACH(Pack<T>, hn::Floor(x.part[i])); }
template <class T> HWY_INLINE Pack<T> sign_bit(Pack<T> x) { return x & -0.0; }
// clang-format on

/// `a * b + c`, rounded once.
template <class T>
HWY_INLINE Pack<T> fma(Pack<T> a, Like<T> b, Like<T> c) {
  PLAIT_EACH(Pack<T>, hn::MulAdd(a.part[i], b.part[i], c.part[i]));
}

/// `c - a * b`, rounded once.
template <class T>
HWY_INLINE Pack<T> fnma(Pack<T> a, Like<T> b, Like<T> c) {
  PLAIT_EACH(Pack<T>, hn::NegMulAdd(a.part[i], b.part[i], c.part[i]));
}

/// `a * b - c`, rounded once.
template <class T>
HWY_INLINE Pack<T> fms(Pack<T> a, Like<T> b, Like<T> c) {
  PLAIT_EACH(Pack<T>, hn::MulSub(a.part[i], b.part[i], c.part[i]));
}

template <class T>
HWY_INLINE Pack<T> select(PackMask<T> condition, Like<T> a, Like<T> b) {
  PLAIT_EACH(Pack<T>, hn::IfThenElse(condition.part[i], a.part[i], b.part[i]));
}

/// A NaN in `x` is kept.
template <class T>
HWY_INLINE Pack<T> no_more_than(Like<T> bound, Pack<T> x) {
  PLAIT_EACH(Pack<T>, at_most(bound.part[i], x.part[i]));
}

template <class T>
HWY_INLINE Pack<T> no_less_than(Like<T> bound, Pack<T> x) {
  PLAIT_EACH(Pack<T>, at_least(bound.part[i], x.part[i]));
}

template <class Into, class T>
HWY_INLINE Pack<Into> bit_cast(Pack<T> x) {
  PLAIT_EACH(Pack<Into>, hn::BitCast(Tag<Into>(), x.part[i]));
}

template <int kCount, class T>
HWY_INLINE Pack<T> shift_left(Pack<T> x) {
  PLAIT_EACH(Pack<T>, hn::ShiftLeft<kCount>(x.part[i]));
}

template <int kCount, class T>
HWY_INLINE Pack<T> shift_right(Pack<T> x) {
  PLAIT_EACH(Pack<T>, hn::ShiftRight<kCount>(x.part[i]));
}

template <int kBit, class T>
HWY_INLINE PackMask<T> has_bit(Pack<T> x) {
  const Pack<Bits<T>> bits = bit_cast<Bits<T>>(x);
  PLAIT_EACH(PackMask<T>, hn::RebindMask(Tag<T>(), hn::TestBit(bits.part[i], splat(Bits<T>{1} << kBit))));
}

/// Applies a function of one vector.
template <auto kFunction, class T>
HWY_INLINE Pack<T> each_vector(Pack<T> x) {
  PLAIT_EACH(Pack<T>, kFunction(x.part[i]));
}

#undef PLAIT_EACH

/// Takes the coefficients for float and those for double, each starting with the constant term.
template <class T, std::size_t kFloats, std::size_t kDoubles>
HWY_INLINE Pack<T> polynomial(Pack<T> x, const float (&floats)[kFloats], const double (&doubles)[kDoubles]) {
  constexpr bool kIsFloat = std::is_same_v<T, float>;
  constexpr std::size_t kCount = kIsFloat ? kFloats : kDoubles;
  Pack<T> sum = kIsFloat ? floats[kFloats - 1] : doubles[kDoubles - 1];
  _Pragma("GCC unroll 32") for (std::size_t i = 2; i <= kCount; ++i) {
    sum = fma(sum, x, kIsFloat ? floats[kCount - i] : doubles[kCount - i]);
  }
  return sum;
}

/// An unevaluated sum, which has about twice the precision of its type.
template <class T>
struct DoubleWord {
  Pack<T> high;
  Pack<T> low;
};

/// `a` must be zero, or no smaller in magnitude than `b`.
template <class T>
HWY_INLINE DoubleWord<T> exact_sum(Pack<T> a, Pack<T> b) {
  const Pack<T> sum = a + b;
  return {sum, (a - sum) + b};
}

template <class T>
HWY_INLINE DoubleWord<T> exact_product(Pack<T> a, Like<T> b) {
  const Pack<T> product = a * b;
  return {product, fms(a, b, product)};
}

/// The result of a formula that does not hold for every argument. The other lanes are left to the C library.
template <class T>
struct Partial {
  Pack<T> value;
  PackMask<T> holds;
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
