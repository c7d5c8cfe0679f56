// How each kind of factor turns the rows of its cavities into the rows of its messages.
//
// Sums are taken over weights, which takes one exponential and one logarithm for each row. Where weights may
// have underflowed and it matters, a rule says so, and those factors are done again in logarithms.
#if defined(PLAIT_KERNELS_FACTOR_RULES_INL_HPP_) == defined(HWY_TARGET_TOGGLE)
#ifdef PLAIT_KERNELS_FACTOR_RULES_INL_HPP_
#undef PLAIT_KERNELS_FACTOR_RULES_INL_HPP_
#else
#define PLAIT_KERNELS_FACTOR_RULES_INL_HPP_
#endif

#include <hwy/cache_control.h>

#include "kernels/inference-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {

/// A vector of factors.
template <class T>
struct Factors {
  const MessageGraph::Group* group;
  std::span<const MessageGraph::Slot> slots;
  const T* values;
  std::int64_t pitch;  ///< The distance between one factor's values.
  Vectors<T> cavities;
  Vectors<T> messages;
  /// Two vectors for each of the Group's states.
  Vectors<T> scratch;

  HWY_INLINE Vec<T> value(std::int64_t index) const { return load(values + index * pitch); }
};

/// Each rule returns the lanes that are in doubt.
template <class T, ops::Semiring kSemiring>
struct Rules : Logs<T> {
  using V = Vec<T>;
  using L = Logs<T>;
  using L::impossible, L::one, L::zero;

  static constexpr bool kSums = kSemiring == ops::Semiring::sum;
  /// Whatever has underflowed is lost in the rounding of a sum this large. The next constant is its
  /// logarithm.
  static constexpr T kSafeWeight = L::kIsSingle ? 1e-28 : 1e-280;
  static constexpr T kSafeDepth = L::kIsSingle ? 64 : 644;

  static HWY_INLINE Mask<T> none() { return hn::FirstN(Tag<T>(), 0); }

  /// `depth` bounds how far below zero a term's logarithm lies. While it is small, a zero is a true one.
  static HWY_INLINE Mask<T> is_doubtful(V least_weight, V depth) {
    return hn::And(hn::Lt(least_weight, splat(kSafeWeight)), hn::Gt(depth, splat(kSafeDepth)));
  }
  static HWY_INLINE V depth_of(V x) { return hn::IfThenElseZero(L::is_finite(x), hn::Abs(x)); }

  static HWY_INLINE V times(V a, V b) { return kSums ? hn::Mul(a, b) : hn::Add(a, b); }
  static HWY_INLINE V times_plus(V a, V b, V c) {
    return kSums ? hn::MulAdd(a, b, c) : hn::Max(hn::Add(a, b), c);
  }
  static HWY_INLINE V nothing() { return kSums ? zero() : impossible(); }

  /// These convert the row of a binary cavity to weights, and weights back to the row of a message.
  static HWY_INLINE L::Pair expand(V x) {
    if constexpr (kSums) return L::weights_of(x);
    return {hn::Min(hn::Neg(x), zero()), hn::Min(x, zero())};
  }
  static HWY_INLINE V compress(V first, V second) {
    return kSums ? L::log(hn::Div(second, first)) : hn::Sub(second, first);
  }

  /// These do the same for more than two states. They return the depth, and the least weight.
  static HWY_INLINE V expand(Vectors<T> rows, Vectors<T> weights, std::int32_t states) {
    const V peak = kSums ? rows.peak(states) : zero();
    V depth = zero();
    for (std::int32_t state = 0; state < states; ++state) {
      const V log = hn::Sub(rows[state], peak);
      depth = hn::Max(depth, depth_of(log));
      weights.set(state, kSums ? L::exp(log) : log);
    }
    return depth;
  }
  static HWY_INLINE V compress(Vectors<T> weights, Vectors<T> rows, std::int32_t states) {
    const V peak = weights.peak(states);
    const V scale = hn::Div(one(), peak);
    V least = peak;
    for (std::int32_t state = 0; state < states; ++state) {
      least = hn::Min(least, weights[state]);
      rows.set(state, kSums ? L::log(hn::Mul(weights[state], scale)) : hn::Sub(weights[state], peak));
    }
    return least;
  }

  // ---- Tables

  /// Tables stream from memory, and the hardware's own prefetching stops at the end of each page.
  static constexpr std::size_t kValuesInPage = 4096 / sizeof(T);

  static Mask<T> table(const Factors<T>& factors) {
    const Vectors<T> weights = factors.scratch;
    const Vectors<T> sums = weights.from(factors.group->states);
    V depth = splat(static_cast<T>(std::min<double>(factors.group->span, 2 * kSafeDepth)));
    for (std::int32_t row = 0, state = 0; const MessageGraph::Slot& slot : factors.slots) {
      if (slot.states == 2) {
        const auto [first, second] = expand(factors.cavities[row]);
        weights.set(state, first);
        weights.set(state + 1, second);
        depth = hn::Add(depth, depth_of(factors.cavities[row]));
      } else {
        depth = hn::Add(depth, expand(factors.cavities.from(row), weights.from(state), slot.states));
      }
      row += slot.rows();
      state += slot.states;
    }
    for (std::int32_t state = 0; state < factors.group->states; ++state) sums.set(state, nothing());
    const T* entry = factors.values;
    walk(factors.slots, entry, factors.pitch, weights, sums, kSums ? one() : zero());

    V least = one();
    for (std::int32_t row = 0, state = 0; const MessageGraph::Slot& slot : factors.slots) {
      if (slot.states == 2) {
        factors.messages.set(row, compress(sums[state], sums[state + 1]));
        least = hn::Min(least, hn::Min(sums[state], sums[state + 1]));
      } else {
        least = hn::Min(least, compress(sums.from(state), factors.messages.from(row), slot.states));
      }
      row += slot.rows();
      state += slot.states;
    }
    return kSums ? is_doubtful(least, depth) : none();
  }

  /// Makes every variable's sums in one pass over the part of a table that `slots` span. `before` is the
  /// weight of the earlier variables' states. Returns the weighted total of that part.
  static V walk(std::span<const MessageGraph::Slot> slots, const T*& entry, std::int64_t pitch,
                Vectors<T> weights, Vectors<T> sums, V before) {
    const std::int32_t states = slots[0].states;
    const Vectors<T> later_weights = weights.from(states);
    const Vectors<T> later_sums = sums.from(states);
    V total = nothing();
    for (std::int32_t state = 0; state < states; ++state) {
      const V through = times(before, weights[state]);
      V rest = nothing();
      if (slots.size() > 2) {
        rest = walk(slots.subspan(1), entry, pitch, later_weights, later_sums, through);
      } else {
        const std::int32_t count = slots[1].states;
        const T* line = std::exchange(entry, entry + count * pitch);
        for (std::int32_t last = 0; last < count; ++last, line += pitch) {
          const V value = load(line);
          hwy::Prefetch(line + kValuesInPage);
          later_sums.set(last, times_plus(through, value, later_sums[last]));
          rest = times_plus(later_weights[last], value, rest);
        }
      }
      sums.set(state, times_plus(before, rest, sums[state]));
      total = times_plus(weights[state], rest, total);
    }
    return total;
  }

  // ---- Clauses. A message is the weight of some other literal being true, against one.

  static Mask<T> clause(const Factors<T>& factors) {
    const std::int32_t arity = factors.group->arity;
    const Vectors<T> is_true = factors.scratch;
    const Vectors<T> is_false = is_true.from(arity);
    const Vectors<T> later = is_false.from(arity);
    V any = nothing();
    for (std::int32_t slot = arity - 1; slot >= 0; --slot) {
      later.set(slot, any);
      const V literal = hn::Mul(factors.cavities[slot], factors.value(slot));
      if constexpr (kSums) {
        // Only what is impossible may weigh nothing.
        const auto [no, yes] =
            expand(hn::IfThenElse(L::is_finite(literal), hn::Max(literal, splat(L::kLeast)), literal));
        const V scale = hn::Div(one(), hn::Add(no, yes));
        is_true.set(slot, hn::Mul(yes, scale));
        is_false.set(slot, hn::Mul(no, scale));
        any = hn::MulAdd(is_false[slot], any, is_true[slot]);
      } else {
        is_true.set(slot, hn::Min(literal, zero()));
        any = hn::Max(any, is_true[slot]);
      }
    }
    Mask<T> doubtful = none();
    V earlier = nothing();
    V none_earlier = one();
    for (std::int32_t slot = 0; slot < arity; ++slot) {
      V log = hn::Max(earlier, later[slot]);
      if constexpr (kSums) {
        const V weight = hn::MulAdd(none_earlier, later[slot], earlier);
        doubtful = hn::Or(doubtful, hn::And(hn::Gt(weight, zero()), hn::Lt(weight, splat(kSafeWeight))));
        log = L::log(weight);
        earlier = hn::MulAdd(none_earlier, is_true[slot], earlier);
        none_earlier = hn::Mul(none_earlier, is_false[slot]);
      } else {
        earlier = hn::Max(earlier, is_true[slot]);
      }
      factors.messages.set(slot, hn::Mul(hn::Neg(log), factors.value(slot)));
    }
    return doubtful;
  }

  // ---- Distances, in a pass up the states and a pass down.

  static Mask<T> distance(const Factors<T>& factors) {
    const std::int32_t states = factors.group->states / 2;
    const Vectors<T> sums = factors.scratch.from(states);
    V least = one();
    for (const std::int32_t slot : {0, 1}) {
      Vectors<T> weights = factors.cavities.from((1 - slot) * states);
      if constexpr (kSums) expand(std::exchange(weights, factors.scratch), factors.scratch, states);
      const V same = factors.value(0);
      for (std::int32_t state = 0; state < states; ++state) sums.set(state, times(same, weights[state]));
      spread(factors, weights, sums, 0, 1);
      spread(factors, weights, sums, states - 1, -1);
      least = hn::Min(least, compress(sums, factors.messages.from(slot * states), states));
    }
    return kSums ? hn::Lt(least, splat(kSafeWeight)) : none();
  }

  /// Adds to each state's sum what it gets from those that come before it, going by `step` from `state`.
  static HWY_INLINE void spread(const Factors<T>& factors, Vectors<T> weights, Vectors<T> sums,
                                std::int32_t state, std::int32_t step) {
    const std::int32_t states = factors.group->states / 2;
    const std::int32_t reach = factors.group->reach;
    const V decay = factors.value(1);
    const V floor = factors.value(2);
    const V decay_at_reach = factors.value(3);
    const Vectors<T> beyond = sums.from(states);  // what the cap adds to the decay, a reach further on
    V decayed = nothing();
    V total = nothing();
    for (std::int32_t i = 0; i + 1 < states; ++i, state += step) {
      V gain;
      if constexpr (kSums) {
        decayed = hn::MulAdd(decayed, decay, weights[state]);
        total = hn::Add(total, weights[state]);
        beyond.set(i, hn::NegMulAdd(decay_at_reach, decayed, hn::Mul(floor, total)));
        gain = hn::MulAdd(decay, decayed, i + 1 >= reach ? beyond[i + 1 - reach] : zero());
        gain = hn::Add(sums[state + step], gain);
      } else {
        decayed = hn::Add(hn::Max(decayed, weights[state]), decay);
        total = hn::Max(total, weights[state]);
        gain = hn::Max(sums[state + step], hn::Max(decayed, hn::Add(total, floor)));
      }
      sums.set(state + step, gain);
    }
  }
};

}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
