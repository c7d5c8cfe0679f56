// What a vector of checks tell their bits. Like each kernel, this file is compiled once for each instruction
// set. Nothing here fuses a multiplication and an addition, so that all of those give the same bits.
#if defined(PLAIT_KERNELS_LDPC_RULES_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_LDPC_RULES_INL_HPP_
#undef PLAIT_KERNELS_LDPC_RULES_INL_HPP_
#else
#define PLAIT_KERNELS_LDPC_RULES_INL_HPP_
#endif

#include <numbers>

#include "kernels/ldpc.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// `x`, negated where the sign bit of `sign` is set.
HWY_INLINE Vec<float> flipped_by(Vec<float> sign, Vec<float> x) {
  return hn::Xor(x, hn::And(sign, hn::SignBit(Tag<float>())));
}

HWY_INLINE Vec<std::int16_t> flipped_by(Vec<std::int16_t> sign, Vec<std::int16_t> x) {
  const auto ones = hn::BroadcastSignBit(sign);
  return hn::Sub(hn::Xor(x, ones), ones);
}

/// A check in each lane.
template <class T>
struct Checks {
  std::int64_t degree;
  /// The posteriors of their k-th bits begin at `posteriors[places[k * pitch] << shift]`.
  T* posteriors;
  const std::int32_t* places;
  std::int64_t pitch;
  int shift;
  /// A vector for each bit. Only the lanes that are all ones in `has_sent` hold messages yet.
  T* messages;
  Vec<T> has_sent;
  /// Its sign bit is the syndrome.
  Vec<T> parity;
  /// Whether the posteriors are worth prefetching.
  bool is_uncached = false;

  T* posterior(std::int64_t k) const { return posteriors + (std::int64_t{places[k * pitch]} << shift); }
  T* message(std::int64_t k) const { return messages + k * kLanes<T>; }
  /// What a bit believes, less what it has been told by the check.
  HWY_INLINE Vec<T> hear(const T* posterior, std::int64_t k) const {
    return hn::Sub(load(posterior), hn::And(has_sent, load(message(k))));
  }
};

/// What the checks have heard: the product of the signs, and the two least magnitudes.
template <class T>
struct Heard {
  Vec<T> sign;
  Vec<T> least;
  Vec<T> second;

  HWY_INLINE void add(Vec<T> told) {
    const Vec<T> size = hn::Abs(told);
    sign = hn::Xor(sign, told);
    second = hn::Min(second, hn::Max(least, size));
    least = hn::Min(least, size);
  }
};

/// Replaces each message by what its bit tells the check.
template <class T>
HWY_INLINE Heard<T> listen(const Checks<T>& checks, Vec<T> most) {
  Heard<T> heard{checks.parity, most, most};
  for (std::int64_t k = 0; k < checks.degree; ++k) {
    const Vec<T> told = checks.hear(checks.posterior(k), k);
    store(told, checks.message(k));
    heard.add(told);
  }
  return heard;
}

template <class T>
class MinSum {
 public:
  using Number = T;

  MinSum(const ops::Decode& op, ops::Carver& /*memory*/) {
    if constexpr (std::is_integral_v<T>) {
      most_ = op.fixed_point()->most_message;
      scale_ = op.fixed_point()->discount;
    } else {
      most_ = ops::Decode::kMostMessage;
      scale_ = op.settings().scale;
    }
  }

  /// Up to this degree, all that a check hears can stay in registers.
  static constexpr int kMostUnrolled = std::is_integral_v<T> && kLanes<T> > 1 ? 10 : 0;

  HWY_INLINE void update(const Checks<T>& checks) const {
    const Replies replies = replies_to(listen(checks, splat(most_)), checks.degree);
    for (std::int64_t k = 0; k < checks.degree; ++k)
      replies.send(load(checks.message(k)), checks.message(k), checks.posterior(k));
  }

  template <int kDegree>
  HWY_INLINE void update_unrolled(const Checks<T>& checks) const {
    Heard<T> heard{checks.parity, splat(most_), splat(most_)};
    T* posteriors[kDegree];
    Vec<T> told[kDegree];
    PLAIT_UNROLL for (int k = 0; k < kDegree; ++k) {
      posteriors[k] = checks.posterior(k);
      told[k] = checks.hear(posteriors[k], k);
      heard.add(told[k]);
    }
    const Replies replies = replies_to(heard, kDegree);
    PLAIT_UNROLL for (int k = 0; k < kDegree; ++k) replies.send(told[k], checks.message(k), posteriors[k]);
  }

 private:
  /// Both still have the sign of the bit that they go to multiplied in.
  struct Replies {
    Vec<T> least;
    Vec<T> to_least;
    Vec<T> to_others;

    HWY_INLINE void send(Vec<T> told, T* message, T* posterior) const {
      const Vec<T> reply =
          flipped_by(told, hn::IfThenElse(hn::Eq(hn::Abs(told), least), to_least, to_others));
      store(reply, message);
      store(hn::Add(told, reply), posterior);
    }
  };

  HWY_INLINE Replies replies_to(const Heard<T>& heard, std::int64_t degree) const {
    if (degree <= ops::Decode::kMostExactDegree)
      return {heard.least, flipped_by(heard.sign, heard.second), flipped_by(heard.sign, heard.least)};
    return {heard.least, flipped_by(heard.sign, scaled(heard.second)),
            flipped_by(heard.sign, scaled(corrected(heard.least, heard.second)))};
  }

  static HWY_INLINE Vec<T> corrected(Vec<T> least, Vec<T> second) {
    const Vec<T> closeness = hn::Max(splat(T{0}), hn::Sub(hn::Add(least, least), second));
    if constexpr (std::is_integral_v<T>) {
      return hn::Sub(least, hn::MulHigh(closeness, splat(static_cast<T>(ops::Decode::kCloseness * 0x1p16F))));
    } else {
      return hn::Sub(least, hn::Mul(closeness, splat(ops::Decode::kCloseness)));
    }
  }

  HWY_INLINE Vec<T> scaled(Vec<T> size) const {
    if constexpr (std::is_integral_v<T>) {
      return hn::Sub(size, hn::MulHigh(hn::Add(size, size), splat(scale_)));
    } else {
      return hn::Mul(size, splat(scale_));
    }
  }

  T most_;
  T scale_;
};

/// It combines probabilities of error. Unlike a product of tanh, those keep their digits when bits are sure.
class SumProduct {
 public:
  using Number = float;

  SumProduct(const ops::Decode& op, ops::Carver& memory)
      : errors_(memory.take<float>(op.graph()->most_check_degree * kLanes<float>)),
        earlier_errors_(memory.take<float>(op.graph()->most_check_degree * kLanes<float>)) {}

  static constexpr int kMostUnrolled = 0;

  HWY_INLINE void update(const Checks<float>& checks) const {
    const auto [sign, least, second] = listen(checks, splat(ops::Decode::kMostMessage));
    const V zero = splat(0.0F);
    const V sure = splat(ops::Decode::kSure);
    V earlier = zero;
    for (std::int64_t at = 0; at < checks.degree * kLanes<float>; at += kLanes<float>) {
      const V odds = exp_of_minus(hn::Min(hn::Abs(load(checks.messages + at)), sure));
      const V error = hn::Div(odds, hn::Add(odds, splat(1.0F)));
      store(error, errors_ + at);
      store(earlier, earlier_errors_ + at);
      earlier = either(earlier, error);
    }
    V later = zero;
    for (std::int64_t k = checks.degree - 1; k >= 0; --k) {
      const std::int64_t at = k * kLanes<float>;
      const V told = load(checks.messages + at);
      const V bound = hn::IfThenElse(hn::Eq(hn::Abs(told), least), second, least);
      const V exact = hn::Max(zero, log_odds_against(either(load(earlier_errors_ + at), later)));
      const V size = hn::Min(bound, hn::Add(exact, hn::Max(zero, hn::Sub(bound, sure))));
      const V reply = flipped_by(hn::Xor(sign, told), size);
      store(reply, checks.messages + at);
      store(hn::Add(told, reply), checks.posterior(k));
      later = either(later, load(errors_ + at));
    }
  }

 private:
  using V = Vec<float>;
  static constexpr int kFractionBits = 23;

  /// The probability of just one of two independent events.
  static HWY_INLINE V either(V p, V q) { return hn::Add(q, hn::Mul(p, hn::Sub(splat(1.0F), hn::Add(q, q)))); }

  template <std::size_t kTerms>
  static HWY_INLINE V polynomial(V x, const float (&highest_first)[kTerms]) {
    V sum = splat(highest_first[0]);
    PLAIT_UNROLL for (std::size_t i = 1; i < kTerms; ++i) sum =
        hn::Add(hn::Mul(sum, x), splat(highest_first[i]));
    return sum;
  }

  /// `x` is from 0 to kSure. The relative error is under 1e-5.
  static HWY_INLINE V exp_of_minus(V x) {
    // This leaves the nearest integer in the lowest bits, where it is already biased as an exponent.
    const V rounder = splat(0x1.8p23F + 127);
    const V power = hn::Sub(rounder, hn::Mul(x, splat(std::numbers::log2e_v<float>)));
    const V rest = hn::Sub(hn::Mul(hn::Sub(rounder, power), splat(std::numbers::ln2_v<float>)), x);
    const auto two_to_the_power = hn::ShiftLeft<kFractionBits>(hn::BitCast(Tag<std::uint32_t>(), power));
    return hn::Mul(hn::BitCast(Tag<float>(), two_to_the_power),
                   polynomial(rest, {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1}));
  }

  /// log((1 - p) / p) for p from 0 to a half, as k log 2 + 2 atanh(s). At 0 it is about 88.
  static HWY_INLINE V log_odds_against(V p) {
    const Tag<std::int32_t> integers;
    const V q = hn::Sub(splat(1.0F), p);
    const auto bits_of_p = hn::BitCast(integers, p);
    const auto gap = hn::Sub(hn::BitCast(integers, q), bits_of_p);
    const auto k = hn::ShiftRight<kFractionBits>(hn::Add(gap, splat(1 << (kFractionBits - 1))));
    const V near_q = hn::BitCast(Tag<float>(), hn::Add(bits_of_p, hn::ShiftLeft<kFractionBits>(k)));
    const V s = hn::Div(hn::Sub(q, near_q), hn::Add(q, near_q));
    return hn::Add(hn::Mul(hn::ConvertTo(Tag<float>(), k), splat(std::numbers::ln2_v<float>)),
                   hn::Mul(s, polynomial(hn::Mul(s, s), {2.0F / 7, 2.0F / 5, 2.0F / 3, 2})));
  }

  float* errors_;
  float* earlier_errors_;
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
