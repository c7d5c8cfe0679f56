// Factors send their messages.
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/messages.cpp"
#include <hwy/foreach_target.h>

#include "kernels/factor_rules-inl.hpp"
#include "kernels/parity-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using ops::Semiring;
using Slot = MessageGraph::Slot;

template <class T>
HWY_INLINE Vec<T> cavity_of(Vec<T> belief, Vec<T> message) {
  return hn::IfThenElse(Logs<T>::is_infinite(belief), belief, hn::Sub(belief, message));
}

/// Applies damping and saturation to a new message.
template <class T>
HWY_INLINE Vec<T> settle(Vec<T> fresh, const T* old, T damping) {
  if (damping > 0) fresh = hn::MulAdd(splat(damping), load(old), hn::Mul(splat(1 - damping), fresh));
  constexpr auto kLargest = static_cast<T>(ops::largest_message(dtype_of<T>()));
  return hn::IfThenElse(Logs<T>::is_finite(fresh), hn::Min(hn::Max(fresh, splat(-kLargest)), splat(kLargest)),
                        fresh);
}

template <class T>
HWY_INLINE Factors<T> factors_of(const Sending<T>& job) {
  const Vectors<T> scratch{job.scratch};
  const std::int64_t states = job.group->states;
  return {job.group,
          job.graph->slots_of(*job.group),
          nullptr,
          std::min<std::int64_t>(job.group->count, kLanes<T>),
          scratch,
          scratch.from(states),
          scratch.from(2 * states)};
}

/// Has the op's own definition work out the messages of the lanes that are not zero in `doubtful`.
template <class T>
HWY_NOINLINE void redo_in_logs(const Sending<T>& job, std::int32_t first, Vec<T> doubtful) {
  T flags[kLanes<T>];
  store(doubtful, flags);
  const Factors<T> factors = factors_of(job);
  auto* const cavities = reinterpret_cast<double*>(factors.scratch.from(2 * job.group->states).data);
  double* const messages = cavities + job.group->states;
  for (std::int32_t lane = 0; lane < kLanes<T> && first + lane < job.group->count; ++lane) {
    if (flags[lane] == 0) continue;
    for (std::int32_t row = 0, state = 0; const Slot& slot : factors.slots) {
      const T* rows = factors.cavities.from(row).data + lane;
      ops::unpack(
          slot.states, [rows](std::int32_t i) { return rows[i * kLanes<T>]; }, cavities + state);
      row += slot.rows();
      state += slot.states;
    }
    ops::factor_messages(*job.graph, *job.group, first + lane, Semiring::sum, cavities, messages);
    for (std::int32_t row = 0, state = 0; const Slot& slot : factors.slots) {
      T* rows = factors.messages.from(row).data + lane;
      ops::pack(
          slot.states, [logs = messages + state](std::int32_t i) { return logs[i]; },
          [rows](std::int32_t i, double log) {
            rows[i * kLanes<T>] = static_cast<T>(ops::saturate(log, dtype_of<T>()));
          });
      row += slot.rows();
      state += slot.states;
    }
  }
}

/// Any kind of factor, by way of scratch. If every variable is binary, slots lie at even distances.
template <class T, bool kIsBinary>
HWY_NOINLINE void send_by_rule(const Sending<T> job, std::int32_t begin, std::int32_t end,
                               Mask<T> (*rule)(const Factors<T>&)) {
  Factors<T> factors = factors_of(job);
  const Slot front = factors.slots[0];
  const std::int64_t pitch = factors.slots[1].sources - front.sources;
  const std::int64_t arity = job.group->arity;
  for (std::int32_t first = begin; first < end; first += kLanes<T>) {
    const auto for_each_row = [&](const auto& visit) PLAIT_INLINE {
      if constexpr (kIsBinary) {
        for (std::int64_t row = 0, at = first; row < arity; ++row, at += pitch)
          visit(row, Positions<T>(job.sources, front.sources + at), job.beliefs,
                job.messages + front.messages + at);
        return;
      }
      for (std::int32_t row = 0; const Slot& slot : factors.slots) {
        const Positions<T> source(job.sources, slot.sources + first);
        T* const message = job.messages + slot.message(first);
        const std::int32_t size = slot.rows() * kBlock;
        for (std::int32_t at = 0; at < size; at += kBlock)
          visit(row++, source, job.beliefs + at, message + at);
      }
    };
    const Vectors<T> cavities = factors.cavities;
    const Vectors<T> fresh = factors.messages;
    for_each_row([&](std::int64_t row, const Positions<T>& source, T* beliefs, T* message)
                     PLAIT_INLINE { cavities.set(row, cavity_of<T>(source.fetch(beliefs), load(message))); });
    factors.values = job.values + job.places[(job.group->values + first) / kLanes<T>];
    if (const Mask<T> doubtful = rule(factors); !hn::AllFalse(Tag<T>(), doubtful))
      redo_in_logs(job, first, hn::IfThenElseZero(doubtful, Logs<T>::one()));
    for_each_row([&](std::int64_t row, const Positions<T>& source, T* beliefs, T* message) PLAIT_INLINE {
      const Vec<T> settled = settle(fresh[row], message, job.damping);
      store(settled, message);
      if (job.updates_beliefs) source.put(hn::Add(cavities[row], settled), beliefs, end - first);
    });
  }
}

template <class T, Semiring kSemiring>
HWY_NOINLINE void send_parities(const Sending<T> job, std::int32_t begin, std::int32_t end) {
  constexpr std::int32_t kAtOnce = 4;
  static_assert(kAtOnce * Parities<T>::kVectors <= 2 * kSendingVectors);
  const std::span<const Slot> slots = job.graph->slots_of(*job.group);
  const Slot front = slots[0];
  const std::int64_t pitch = slots[1].sources - front.sources;
  const std::int64_t arity = job.group->arity;
  const auto source = [&](std::int64_t at)
                          PLAIT_INLINE { return Positions<T>(job.sources, front.sources + at); };
  T* const messages = job.messages + front.messages;
  Parities<T> checks[kAtOnce];
  for (; begin < end; begin += kAtOnce * kLanes<T>) {
    const auto count = std::min<std::int32_t>(kAtOnce, (end - begin + kLanes<T> - 1) / kLanes<T>);
    for (std::int32_t i = 0, first = begin; i < count; ++i, first += kLanes<T>) {
      const Vec<T> sign = load(job.values + job.places[(job.group->values + first) / kLanes<T>]);
      checks[i].begin(Vectors<T>{job.scratch}.from(i * arity * Parities<T>::kVectors), arity, sign,
                      [&](std::int64_t slot) PLAIT_INLINE {
                        const std::int64_t at = first + slot * pitch;
                        return cavity_of<T>(source(at).fetch(job.beliefs), load(messages + at));
                      });
    }
    if constexpr (kSemiring == Semiring::sum) {
      for (std::int32_t i = 0; i < count; ++i) checks[i].weigh();
      for (std::int32_t i = 0; i < count; ++i) checks[i].combine();
    }
    for (std::int32_t i = 0, first = begin; i < count; ++i, first += kLanes<T>) {
      checks[i].template finish<kSemiring>([&](std::int64_t slot, Vec<T> cavity, Vec<T> fresh) PLAIT_INLINE {
        const std::int64_t at = first + slot * pitch;
        const Vec<T> settled = settle(fresh, messages + at, job.damping);
        store(settled, messages + at);
        if (job.updates_beliefs) source(at).put(hn::Add(cavity, settled), job.beliefs, end - first);
      });
    }
  }
}

/// The table of a vector of binary pairs.
template <class T, Semiring kSemiring>
class PairTable {
 public:
  using R = Rules<T, kSemiring>;

  HWY_INLINE PairTable(const T* values, std::int64_t pitch)
      : entries_{load(values), load(values + pitch), load(values + 2 * pitch), load(values + 3 * pitch)} {}

  /// The weights of one variable's states, from those of the variable in the slot `from`.
  HWY_INLINE R::Pair pass(int from, R::Pair weights) const {
    return {R::times_plus(entries_[2 - from], weights.second, R::times(entries_[0], weights.first)),
            R::times_plus(entries_[3], weights.second, R::times(entries_[1 + from], weights.first))};
  }

 private:
  Vec<T> entries_[4];
};

/// The commonest factor, in registers. The messages of each slot lie one after another.
template <class T, Semiring kSemiring>
void send_binary_pairs(const Sending<T> job, std::int32_t begin, std::int32_t end) {
  using V = Vec<T>;
  using R = Rules<T, kSemiring>;
  const Factors<T> factors = factors_of(job);
  const Slot slots[] = {factors.slots[0], factors.slots[1]};
  const std::int64_t* place = job.places + (job.group->values + begin) / kLanes<T>;
  const V span = splat(static_cast<T>(std::min<double>(job.group->span, 2 * R::kSafeDepth)));
  for (std::int32_t first = begin; first < end; first += kLanes<T>) {
    const Positions<T> source[] = {Positions<T>(job.sources, slots[0].sources + first),
                                   Positions<T>(job.sources, slots[1].sources + first)};
    T* const message[] = {job.messages + slots[0].messages + first, job.messages + slots[1].messages + first};
    const PairTable<T, kSemiring> table(job.values + *place++, factors.pitch);
    V cavity[2];
    V fresh[2];
    Mask<T> doubtful = R::none();
    PLAIT_UNROLL for (int from = 0; from < 2; ++from) {
      cavity[from] = cavity_of<T>(source[from].fetch(job.beliefs), load(message[from]));
      const auto [zero, one] = table.pass(from, R::expand(cavity[from]));
      fresh[1 - from] = R::compress(zero, one);
      doubtful =
          hn::Or(doubtful, R::is_doubtful(hn::Min(zero, one), hn::Add(span, R::depth_of(cavity[from]))));
    }
    if (R::kSums && !hn::AllFalse(Tag<T>(), doubtful)) {
      PLAIT_UNROLL for (int i = 0; i < 2; ++i) {
        factors.cavities.set(i, cavity[i]);
        factors.messages.set(i, fresh[i]);
      }
      redo_in_logs(job, first, hn::IfThenElseZero(doubtful, R::one()));
      PLAIT_UNROLL for (int i = 0; i < 2; ++i) fresh[i] = factors.messages[i];
    }
    PLAIT_UNROLL for (int i = 0; i < 2; ++i) {
      const V settled = settle(fresh[i], message[i], job.damping);
      store(settled, message[i]);
      if (job.updates_beliefs) source[i].put(hn::Add(cavity[i], settled), job.beliefs, end - first);
    }
  }
}

/// Damping takes odds only a share `a` of the way, in logarithms: it multiplies the old by a ratio to the
/// power of `a`. A logarithm and an exponential would cost several times the rest of a sweep. But the ratio
/// is (1 + s) / (1 - s), and for small s its power is P(s) / P(-s), by Gauss's continued fraction.
template <class T>
class OddsDamper {
 public:
  using V = Vec<T>;

  explicit OddsDamper(T damping) : share_(1 - damping) {
    std::array<T, kDegree + 1> before{1};
    terms_ = {1, share_};
    for (int k = 1; k < kDegree; ++k) {
      const T weight = (share_ * share_ - static_cast<T>(k * k)) / static_cast<T>(4 * k * k - 1);
      const std::array<T, kDegree + 1> older = std::exchange(before, terms_);
      for (int i = 2; i <= k + 1; ++i) terms_[i] += weight * older[i - 2];
    }
  }

  /// The damped odds, where the fresh ones are `one` to `zero`.
  HWY_INLINE V operator()(V old, V zero, V one) const {
    const V unmoved = hn::Mul(zero, old);
    const V s = contrast(one, unmoved);
    if (HWY_LIKELY(hn::AllTrue(Tag<T>(), hn::Le(hn::Abs(s), splat(kLargest))))) return hn::Mul(old, power(s));
    return from_afar(old, zero, one);
  }

 private:
  // The error is about (s / 2) to the power of twice the degree and one, which is then below T's rounding.
  static constexpr T kLargest = 0.2;
  static constexpr int kDegree = sizeof(T) == 4 ? 4 : 8;

  static HWY_INLINE V contrast(V a, V b) { return hn::Div(hn::Sub(a, b), hn::Add(a, b)); }

  HWY_INLINE V power(V s) const {
    const V square = hn::Mul(s, s);
    V even = splat(terms_[kDegree]);
    V odd = splat(terms_[kDegree - 1]);
    PLAIT_UNROLL for (int i = kDegree - 2; i >= 0; i -= 2) {
      even = hn::MulAdd(even, square, splat(terms_[i]));
      if (i > 0) odd = hn::MulAdd(odd, square, splat(terms_[i - 1]));
    }
    return hn::Div(hn::MulAdd(odd, s, even), hn::NegMulAdd(odd, s, even));
  }

  /// The ratio may be too large to form, but its root is not. Odds of zero or infinity stay so.
  HWY_NOINLINE V from_afar(V old, V zero, V one) const {
    const V unmoved = hn::Mul(zero, old);
    const V log = Logs<T>::log_of_ratio(hn::Max(one, unmoved), hn::Min(one, unmoved));
    const V root = Logs<T>::exp(hn::CopySign(hn::Mul(log, splat(share_ / 2)), hn::Sub(one, unmoved)));
    return hn::IfThenElse(hn::Gt(hn::Min(zero, one), Logs<T>::zero()), hn::Mul(hn::Mul(old, root), root),
                          hn::Div(one, zero));
  }

  T share_;
  std::array<T, kDegree + 1> terms_{};
};

/// This takes a block at a time, since a vector is so little work that finding it would cost as much.
/// `settle(old, zero, one)` gives the new message.
template <class T, bool kIsLayered, class Settle>
void send_blocks_of_odds(const Sending<T> job, std::int32_t begin, std::int32_t end, const Settle settle) {
  using V = Vec<T>;
  using Source = Positions<T, kBlock>;
  constexpr int kVectors = kBlock / kLanes<T>;
  const Factors<T> factors = factors_of(job);
  const Slot slots[] = {factors.slots[0], factors.slots[1]};
  const std::int64_t* place = job.places + (job.group->values + begin) / kLanes<T>;
  for (std::int32_t first = begin; first < end; first += kBlock) {
    const Source source[] = {Source(job.sources, slots[0].sources + first),
                             Source(job.sources, slots[1].sources + first)};
    V beliefs[2][kVectors];
    PLAIT_UNROLL for (int i = 0; i < 2; ++i) source[i].fetch_all(job.beliefs, beliefs[i]);
    PLAIT_UNROLL for (int v = 0; v < kVectors; ++v) {
      const std::int64_t at = first + v * kLanes<T>;
      T* const message[] = {job.messages + slots[0].messages + at, job.messages + slots[1].messages + at};
      const V old[] = {load(message[0]), load(message[1])};
      const V belief[] = {beliefs[0][v], beliefs[1][v]};
      const PairTable<T, Semiring::sum> table(job.values + *place++, factors.pitch);
      PLAIT_UNROLL for (int to = 0; to < 2; ++to) {
        // The states of a cavity weigh as the message does to the belief.
        const auto [zero, one] = table.pass(1 - to, {old[1 - to], belief[1 - to]});
        V fresh = settle(old[to], zero, one);
        if constexpr (kIsLayered) {
          const Mask<T> is_in_range =
              hn::And(hn::Le(hn::Max(belief[0], belief[1]), splat(job.most_belief)),
                      hn::Ge(hn::Min(belief[0], belief[1]), splat(1 / job.most_belief)));
          fresh = hn::IfThenElse(is_in_range, fresh, old[to]);
          if (job.updates_beliefs)
            source[to].put(hn::Mul(belief[to], hn::Div(fresh, old[to])), job.beliefs, end - first,
                           v * kLanes<T>);
        }
        store(fresh, message[to]);
      }
    }
  }
}

template <class T, Semiring kSemiring>
void send_logs(const Sending<T>& job, std::int32_t begin, std::int32_t end) {
  using R = Rules<T, kSemiring>;
  if (MessageGraph::is_binary_pair(*job.group)) return send_binary_pairs<T, kSemiring>(job, begin, end);
  const bool is_binary = job.group->states == 2 * job.group->arity;
  switch (job.group->kind) {
    case FactorKind::table:
      return (is_binary ? send_by_rule<T, true> : send_by_rule<T, false>)(job, begin, end, R::table);
    case FactorKind::clause: return send_by_rule<T, true>(job, begin, end, R::clause);
    case FactorKind::parity: return send_parities<T, kSemiring>(job, begin, end);
    case FactorKind::distance: return send_by_rule<T, false>(job, begin, end, R::distance);
  }
}

template <class T>
void send_odds(const Sending<T>& job, std::int32_t begin, std::int32_t end) {
  const auto send = [&](const auto& settle) PLAIT_INLINE {
    if (job.graph->layer_ends.size() > 1) return send_blocks_of_odds<T, true>(job, begin, end, settle);
    send_blocks_of_odds<T, false>(job, begin, end, settle);
  };
  if (job.damping > 0) return send(OddsDamper<T>(job.damping));
  send([](Vec<T> /*old*/, Vec<T> zero, Vec<T> one) PLAIT_INLINE { return hn::Div(one, zero); });
}

template <class T>
SendKernels<T> table_for(Semiring semiring, ops::Domain domain) {
  if (domain == ops::Domain::odds) return {kLanes<T>, send_odds<T>};
  return {kLanes<T>, semiring == Semiring::sum ? send_logs<T, Semiring::sum> : send_logs<T, Semiring::max>};
}

PerType<SendKernels> send_tables(Semiring semiring, ops::Domain domain) {
  return {table_for<float>(semiring, domain), table_for<double>(semiring, domain)};
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(send_tables);
PerType<SendKernels> send_kernels(ops::Semiring semiring, ops::Domain domain) {
  return HWY_DYNAMIC_DISPATCH(send_tables)(semiring, domain);
}

}  // namespace plait::cpu
#endif
