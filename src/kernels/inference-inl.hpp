// What the kernels of inference share: logarithms of weights, for float and double, and gathered loads.
#if defined(PLAIT_KERNELS_INFERENCE_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_INFERENCE_INL_HPP_
#undef PLAIT_KERNELS_INFERENCE_INL_HPP_
#else
#define PLAIT_KERNELS_INFERENCE_INL_HPP_
#endif

#include <bit>
#include <limits>
#include <numbers>

#include "kernels/inference.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

inline constexpr std::int32_t kBlock = MessageGraph::kBlock;

template <class T>
using Mask = hn::Mask<Tag<T>>;

template <class T>
struct Logs {
  using V = Vec<T>;
  using Bits = hwy::MakeUnsigned<T>;
  using Limits = std::numeric_limits<T>;

  static constexpr bool kIsSingle = sizeof(T) == 4;
  static constexpr T kInfinity = Limits::infinity();
  static constexpr int kMantissa = Limits::digits - 1;
  static constexpr int kBias = Limits::max_exponent - 1;
  /// The least argument whose exponential is a normal number.
  static constexpr T kLeast = kIsSingle ? -87 : -708;

  static HWY_INLINE V zero() { return hn::Zero(Tag<T>()); }
  static HWY_INLINE V one() { return splat<T>(1); }
  static HWY_INLINE V impossible() { return splat(-kInfinity); }
  static HWY_INLINE Mask<T> is_finite(V x) { return hn::Lt(hn::Abs(x), splat(kInfinity)); }
  static HWY_INLINE Mask<T> is_infinite(V x) { return hn::Eq(hn::Abs(x), splat(kInfinity)); }

  /// `x` must be at most -kLeast. The result is zero below kLeast.
  static HWY_INLINE V exp(V x) {
    // x = n log(2) + r. Adding 1.5 times a power of two rounds n, and leaves it in the low bits.
    // NOLINTNEXTLINE(modernize-use-std-numbers): few digits of log(2), so that n times it is exact
    constexpr T kHighPart = kIsSingle ? 0x1.63p-1 : 0x1.62e42feep-1;
    constexpr auto kLowPart = static_cast<T>(std::numbers::ln2_v<long double> - kHighPart);
    const V shifter = splat(static_cast<T>(Bits{3} << (kMantissa - 1)) + kBias);
    const V shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<T>), shifter);
    const V n = hn::Sub(shifted, shifter);
    const V r = hn::NegMulAdd(n, splat(kLowPart), hn::NegMulAdd(n, splat(kHighPart), x));
    static constexpr auto kTaylor = [] {
      std::array<T, kIsSingle ? 8 : 14> terms{1};
      for (std::size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] / static_cast<T>(i);
      return terms;
    }();
    const V power = hn::BitCast(Tag<T>(), hn::ShiftLeft<kMantissa>(hn::BitCast(Tag<Bits>(), shifted)));
    return hn::IfThenZeroElse(hn::Lt(x, splat(kLeast)), hn::Mul(series(r, kTaylor), power));
  }

  /// `x` must not be denormal.
  static HWY_INLINE V log(V x) {
    // x = m 2^n, with m between the square roots of a half and of two.
    constexpr auto kRootHalf = std::bit_cast<Bits>(std::numbers::sqrt2_v<T> / 2);
    constexpr auto kWhole = static_cast<T>(Bits{1} << kMantissa);
    const Tag<Bits> words;
    const auto bits = hn::Add(hn::BitCast(words, x), hn::Set(words, std::bit_cast<Bits>(T{1}) - kRootHalf));
    const auto fraction = hn::And(bits, hn::Set(words, (Bits{1} << kMantissa) - 1));
    const V m = hn::BitCast(Tag<T>(), hn::Add(fraction, hn::Set(words, kRootHalf)));
    const V exponent = hn::BitCast(Tag<T>(), hn::ShiftRight<kMantissa>(bits));
    const V n = hn::Sub(hn::Or(exponent, splat(kWhole)), splat(kWhole + kBias));
    const V value = log_near_one(m, one(), n);
    return hn::IfThenElse(hn::Eq(x, zero()), impossible(),
                          hn::IfThenElse(hn::Lt(x, splat(kInfinity)), value, x));
  }

  /// log(a / b) with one division, for normal numbers of which `a` is not much the smaller.
  static HWY_INLINE V log_of_ratio(V a, V b) {
    // A float's bits are its logarithm to within 0.09, so a / b = m 2^n with m between 2/3 and 3/2.
    constexpr auto kWhole = static_cast<T>(Bits{1} << kMantissa);
    const Tag<Bits> words;
    const auto gap = hn::Sub(hn::BitCast(words, a), hn::BitCast(words, b));
    const auto n = hn::ShiftRight<kMantissa>(hn::Add(gap, hn::Set(words, Bits{1} << (kMantissa - 1))));
    const V scaled = hn::BitCast(Tag<T>(), hn::Add(hn::BitCast(words, b), hn::ShiftLeft<kMantissa>(n)));
    return log_near_one(a, scaled, hn::Sub(hn::Or(hn::BitCast(Tag<T>(), n), splat(kWhole)), splat(kWhole)));
  }

  /// The weights of two states whose logarithms differ by `x`. The larger is one.
  struct Pair {
    V first;
    V second;
  };
  static HWY_INLINE Pair weights_of(V x) {
    const V smaller = exp(hn::Neg(hn::Abs(x)));
    const Mask<T> favours_second = hn::Gt(x, zero());
    return {hn::IfThenElse(favours_second, smaller, one()), hn::IfThenElse(favours_second, one(), smaller)};
  }

 private:
  /// log(2^n a / b), where log(a / b) = 2 atanh((a - b) / (a + b)) is small.
  static HWY_INLINE V log_near_one(V a, V b, V n) {
    const V s = hn::Div(hn::Sub(a, b), hn::Add(a, b));
    static constexpr auto kAtanh = [] {
      std::array<T, kIsSingle ? 6 : 10> terms{};
      for (std::size_t i = 0; i < terms.size(); ++i) terms[i] = 2 / static_cast<T>(2 * i + 1);
      return terms;
    }();
    return hn::MulAdd(n, splat(std::numbers::ln2_v<T>), hn::Mul(s, series(hn::Mul(s, s), kAtanh)));
  }

  /// Even and odd terms go separately, which halves the wait.
  template <std::size_t kCount>
  static HWY_INLINE V series(V x, const std::array<T, kCount>& terms) {
    const V square = hn::Mul(x, x);
    V even = splat(terms[kCount - 2]);
    V odd = splat(terms[kCount - 1]);
    PLAIT_UNROLL for (std::size_t i = kCount - 2; i > 0; i -= 2) {
      even = hn::MulAdd(even, square, splat(terms[i - 2]));
      odd = hn::MulAdd(odd, square, splat(terms[i - 1]));
    }
    return hn::MulAdd(odd, x, even);
  }
};

/// Gathers lane by lane, which is up to three times as quick as the gather instruction.
template <class T>
HWY_INLINE Vec<T> gather(const T* base, const std::int32_t* positions) {
  T lanes[kLanes<T>];
  PLAIT_UNROLL for (std::int32_t lane = 0; lane < kLanes<T>; ++lane) lanes[lane] = base[positions[lane]];
  return load(lanes);
}

/// The `kLength` positions of a list from `first`, which are one or more vectors.
template <class T, std::uint32_t kLength = kLanes<T>>
class Positions {
 public:
  HWY_INLINE Positions(const Runs& runs, std::uint32_t first)
      : scattered_(runs.scattered), run_(runs.starts[first / kLength]) {}

  /// The vector that begins with position `lane`.
  HWY_INLINE Vec<T> fetch(const T* base, std::int32_t lane = 0) const {
    return run_ >= 0 ? load(base + run_ + lane) : gather(base, scattered_ + ~run_ + lane);
  }

  HWY_INLINE void fetch_all(const T* base, Vec<T>* vectors) const {
    if (run_ >= 0) {
      PLAIT_UNROLL for (std::uint32_t i = 0; i < kLength / kLanes<T>; ++i) vectors[i] =
          load(base + run_ + i * kLanes<T>);
    } else {
      PLAIT_UNROLL for (std::uint32_t i = 0; i < kLength / kLanes<T>; ++i) vectors[i] =
          gather(base, scattered_ + ~run_ + i * kLanes<T>);
    }
  }

  /// Only the first `count` positions are real. The rest repeat the last of those, so they are in no run.
  HWY_INLINE void put(Vec<T> value, T* base, std::int32_t count, std::int32_t lane = 0) const {
    if (run_ >= 0) return store(value, base + run_ + lane);
    T lanes[kLanes<T>];
    store(value, lanes);
    PLAIT_UNROLL for (std::int32_t i = 0; i < kLanes<T>; ++i) {
      if (lane + i < count) base[scattered_[~run_ + lane + i]] = lanes[i];
    }
  }

 private:
  const std::int32_t* scattered_;
  std::int32_t run_;
};

/// Vectors in memory, one after another.
template <class T>
struct Vectors {
  T* data;

  HWY_INLINE Vec<T> operator[](std::int64_t index) const { return load(data + index * kLanes<T>); }
  HWY_INLINE void set(std::int64_t index, Vec<T> value) const { store(value, data + index * kLanes<T>); }
  HWY_INLINE Vectors from(std::int64_t index) const { return {data + index * kLanes<T>}; }

  HWY_INLINE Vec<T> peak(std::int64_t count) const {
    Vec<T> most = (*this)[0];
    for (std::int64_t i = 1; i < count; ++i) most = hn::Max(most, (*this)[i]);
    return most;
  }
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
