// Variables gather their messages into beliefs, and beliefs become marginals.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/beliefs.cpp"
#include <hwy/foreach_target.h>

#include "kernels/inference-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using VariableBlock = MessageGraph::VariableBlock;

template <class T>
struct Beliefs : Logs<T> {
  using V = Vec<T>;
  using L = Logs<T>;
  using L::one, L::zero;

  static constexpr int kVectors = kBlock / kLanes<T>;
  static constexpr auto kWeightOfRise = static_cast<T>(ops::kWeightOfRise);

  static HWY_INLINE T report(V change, Mask<T> broken) {
    return hn::AllFalse(Tag<T>(), broken) ? hn::GetLane(hn::MaxOfLanes(Tag<T>(), change)) : L::kInfinity;
  }

  /// The weighted rise of a logarithm. NaN, from a state that was and is impossible, counts as none.
  static HWY_INLINE V rise(V old, V fresh) {
    const V less_rounding =
        hn::Mul(fresh, splat(static_cast<T>(1 + ops::kRoundingErrors * L::Limits::epsilon())));
    const V less_ripple = hn::MulAdd(fresh, splat(static_cast<T>(1 + ops::kShareOfDepth)),
                                     splat(static_cast<T>(ops::kShareOfDepth * ops::kDepthOfCertainty)));
    const V gain = hn::Sub(hn::Min(less_rounding, less_ripple), old);
    return hn::IfThenElseZero(hn::Gt(gain, zero()), hn::Mul(hn::Min(gain, one()), splat(kWeightOfRise)));
  }

  static HWY_INLINE V binary_change(V old, V fresh) {
    const auto [a, b] = L::weights_of(old);
    const auto [c, d] = L::weights_of(fresh);
    const V moved =
        hn::Div(hn::Abs(hn::Sub(hn::Mul(a, d), hn::Mul(b, c))), hn::Mul(hn::Add(a, b), hn::Add(c, d)));
    return hn::Max(hn::Add(moved, moved), rise(hn::Neg(hn::Abs(old)), hn::Neg(hn::Abs(fresh))));
  }

  /// Each measure is |fresh - old| / (1 + old) over something, so the larger takes one division.
  static HWY_INLINE V change_of_odds(V old, V fresh) {
    const V for_distance = hn::MulAdd(fresh, splat<T>(0.5), splat<T>(0.5));
    const V for_rise = hn::Mul(hn::IfThenElse(hn::Gt(fresh, old), fresh, one()), splat(1 / kWeightOfRise));
    return hn::Div(hn::Abs(hn::Sub(fresh, old)),
                   hn::Mul(hn::Add(old, one()), hn::Min(for_distance, for_rise)));
  }

  /// `old` has rows kBlock apart.
  static HWY_INLINE V change_of(const T* old, Vectors<T> fresh, std::int32_t states) {
    const Vectors<T> weights = fresh.from(states);
    const Vectors<T> old_weights = weights.from(states);
    V total = zero();
    V old_total = zero();
    V most = zero();
    for (std::int32_t state = 0; state < states; ++state, old += kBlock) {
      weights.set(state, L::exp(fresh[state]));
      old_weights.set(state, L::exp(load(old)));
      total = hn::Add(total, weights[state]);
      old_total = hn::Add(old_total, old_weights[state]);
      most = hn::Max(most, rise(load(old), fresh[state]));
    }
    V moved = zero();
    for (std::int32_t state = 0; state < states; ++state)
      moved = hn::Add(
          moved, hn::Abs(hn::Sub(hn::Mul(weights[state], old_total), hn::Mul(old_weights[state], total))));
    return hn::Max(most, hn::Div(moved, hn::Mul(total, old_total)));
  }

  static T update_logs(const Believing<T>& shared, Blocks blocks) {
    const Believing<T> job = shared;  // which no store can change

    V change = zero();
    Mask<T> broken = hn::FirstN(Tag<T>(), 0);
    for (const VariableBlock block : blocks) {
      if (block.states == 2) {
        V sums[kVectors];
        PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] =
            load(job.unaries + block.beliefs + v * kLanes<T>);
        for (std::int32_t edge = 0; edge < block.degree; ++edge) {
          PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
            const Positions<T> message(job.edges, block.edges + edge * kBlock + v * kLanes<T>);
            sums[v] = hn::Add(sums[v], message.fetch(job.messages));
          }
        }
        PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
          T* const belief = job.beliefs + block.beliefs + v * kLanes<T>;
          broken = hn::Or(broken, hn::IsNaN(sums[v]));
          if (job.measures) change = hn::Max(change, binary_change(load(belief), sums[v]));
          store(sums[v], belief);
        }
        continue;
      }
      for (std::int32_t lane = 0; lane < kBlock; lane += kLanes<T>) {
        const T* unary = job.unaries + block.beliefs + lane;
        T* const belief = job.beliefs + block.beliefs + lane;
        const Vectors<T> sums{job.scratch};
        for (std::int32_t state = 0; state < block.states; ++state)
          sums.set(state, load(unary + state * kBlock));
        for (std::int32_t edge = 0; edge < block.degree; ++edge) {
          const Positions<T> message(job.edges, block.edges + edge * kBlock + lane);
          for (std::int32_t state = 0; state < block.states; ++state)
            sums.set(state, hn::Add(sums[state], message.fetch(job.messages + state * kBlock)));
        }
        const V peak = sums.peak(block.states);
        for (std::int32_t state = 0; state < block.states; ++state) {
          sums.set(state, hn::Sub(sums[state], peak));
          broken = hn::Or(broken, hn::IsNaN(sums[state]));
        }
        if (job.measures) change = hn::Max(change, change_of(belief, sums, block.states));
        for (std::int32_t state = 0; state < block.states; ++state)
          store(sums[state], belief + state * kBlock);
      }
    }
    return report(change, broken);
  }

  static T update_odds(const Believing<T>& shared, Blocks blocks) {
    const Believing<T> job = shared;
    V change = zero();
    V least = one();
    V most = one();
    Mask<T> is_sound = hn::Eq(zero(), zero());
    const auto is_within = [](V low, V high, T limit) PLAIT_INLINE {
      return hn::And(hn::Ge(low, splat(1 / limit)), hn::Le(high, splat(limit)));
    };
    for (const VariableBlock block : blocks) {
      V product[kVectors];
      PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) product[v] =
          load(job.unaries + block.beliefs + v * kLanes<T>);
      for (std::int32_t edge = 0; edge < block.degree; ++edge) {
        V messages[kVectors];
        Positions<T, kBlock>(job.edges, block.edges + edge * kBlock).fetch_all(job.messages, messages);
        PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
          product[v] = hn::Mul(product[v], messages[v]);
          least = hn::Min(least, messages[v]);
          most = hn::Max(most, messages[v]);
        }
      }
      PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
        T* const belief = job.beliefs + block.beliefs + v * kLanes<T>;
        is_sound = hn::And(is_sound, is_within(product[v], product[v], job.most_belief));
        if (job.measures) change = hn::Max(change, change_of_odds(load(belief), product[v]));
        store(product[v], belief);
      }
    }
    return report(change, hn::Not(hn::And(is_sound, is_within(least, most, job.most_message))));
  }

  static void marginals(const MessageGraph& graph, Blocks blocks, const T* beliefs, T* marginals,
                        T* scratch) {
    const Vectors<T> weights{scratch};
    const std::int32_t* variable = graph.variables.data() + (blocks.data() - graph.blocks.data()) * kBlock;
    for (const VariableBlock block : blocks) {
      for (std::int32_t first = 0; first < kBlock; first += kLanes<T>) {
        const T* belief = beliefs + block.beliefs + first;
        if (block.states == 2) {
          const auto [a, b] = L::weights_of(load(belief));
          weights.set(0, a);
          weights.set(1, b);
        } else {
          for (std::int32_t state = 0; state < block.states; ++state)
            weights.set(state, L::exp(load(belief + state * kBlock)));
        }
        V total = zero();
        for (std::int32_t state = 0; state < block.states; ++state) total = hn::Add(total, weights[state]);
        for (std::int32_t state = 0; state < block.states; ++state)
          weights.set(state, hn::Div(weights[state], total));
        for (std::int32_t lane = 0; lane < kLanes<T>; ++lane, ++variable) {
          if (*variable < 0) continue;
          T* into = marginals + graph.factors->first_state(*variable);
          for (std::int32_t state = 0; state < block.states; ++state)
            into[state] = scratch[state * kLanes<T> + lane];
        }
      }
    }
  }

  static void to_odds(T* values, std::int64_t count) {
    for (std::int64_t i = 0; i < count; i += kLanes<T>) store(L::exp(load(values + i)), values + i);
  }

  static void to_logs(T* values, std::int64_t count) {
    for (std::int64_t i = 0; i < count; i += kLanes<T>) store(L::log(load(values + i)), values + i);
  }

  static BeliefKernels<T> table() {
    return {kLanes<T>, update_logs, update_odds, marginals, to_odds, to_logs};
  }
};

PerType<BeliefKernels> belief_tables() { return {Beliefs<float>::table(), Beliefs<double>::table()}; }

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(belief_tables);
PerType<BeliefKernels> belief_kernels() { return HWY_DYNAMIC_DISPATCH(belief_tables)(); }

}  // namespace plait::cpu
#endif
