// TRW-S, a node at a time. A row is the vectors that hold a number for each of a node's states.
#include "kernels/labelling.hpp"

#include "ops/assignments.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/labelling.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using ops::PairGraph;
using Link = PairGraph::Link;

/// Every row has `kVectors`, and stays in registers. If that is zero, rows vary, and lie in scratch.
template <class D, int kVectors>
class Labeller {
 public:
  static LabellingSums send(const Labelling& job, std::int32_t begin, std::int32_t end, bool is_forward) {
    const Labeller self(job);
    Share share;
    double bound = 0;
    for (std::int32_t i = begin; i < end; ++i)
      bound += self.send_from(is_forward ? i : begin + end - 1 - i, is_forward, share);
    return {bound};
  }

  static LabellingSums choose(const Labelling& job, std::int32_t begin, std::int32_t end,
                              bool takes_messages) {
    const Labeller self(job);
    LabellingSums sums;
    for (std::int32_t node = begin; node < end; ++node) self.choose_for(node, takes_messages, sums);
    return sums;
  }

 private:
  using T = hn::TFromD<D>;
  using V = hn::Vec<D>;
  using Indices = hn::RebindToSigned<D>;

  static constexpr auto kWidth = static_cast<std::int32_t>(hn::MaxLanes(D()));
  static constexpr T kZeroWeight = -std::numeric_limits<T>::infinity();

  /// Most nodes have as many links as the one before, and so need no division.
  struct Share {
    std::int32_t links = 1;
    T value = 1;

    HWY_INLINE T among(std::int32_t count) {
      if (HWY_UNLIKELY(count != links)) *this = {count, ops::share_of_belief(count)};
      return value;
    }
  };

  class Row {
   public:
    HWY_INLINE Row(T* room, std::int32_t width) : room_(room), width_(width) {}

    HWY_INLINE std::int32_t width() const { return kVectors > 0 ? kVectors * kWidth : width_; }
    HWY_INLINE V operator[](std::int32_t first) const {
      return kVectors > 0 ? vectors_[first / kWidth] : at(room_ + first);
    }
    HWY_INLINE void set(std::int32_t first, V value) {
      if constexpr (kVectors > 0) {
        vectors_[first / kWidth] = value;
      } else {
        hn::StoreU(value, D(), room_ + first);
      }
    }
    /// Calls `visit` with the first state of each vector.
    template <class Visit>
    HWY_INLINE void for_each(const Visit& visit) const {
      if constexpr (kVectors > 0) {
        PLAIT_UNROLL for (std::int32_t vector = 0; vector < kVectors; ++vector) visit(vector * kWidth);
      } else {
        for (std::int32_t first = 0; first < width_; first += kWidth) visit(first);
      }
    }
    /// Sets the vector that begins with each state `first` to `value(first)`.
    template <class Value>
    HWY_INLINE void fill(const Value& value) {
      for_each([&](std::int32_t first) PLAIT_INLINE { set(first, value(first)); });
    }
    HWY_INLINE const T* numbers() const {
      if constexpr (kVectors > 0)
        for_each([&](std::int32_t first) PLAIT_INLINE { hn::StoreU((*this)[first], D(), room_ + first); });
      return room_;
    }
    /// In every lane.
    HWY_INLINE V peak() const {
      V most = (*this)[0];
      for_each([&](std::int32_t first) PLAIT_INLINE {
        if (first > 0) most = hn::Max(most, (*this)[first]);
      });
      return hn::MaxOfLanes(D(), most);
    }

   private:
    V vectors_[std::max(kVectors, 1)]{};
    T* room_;
    std::int32_t width_;
  };

  explicit Labeller(const Labelling& job)
      : nodes_(job.graph->nodes.data()),
        links_(job.graph->links.data()),
        unaries_(static_cast<const T*>(job.unaries)),
        values_(static_cast<const T*>(job.values)),
        messages_(static_cast<T*>(job.messages)),
        labels_(job.labels),
        temperature_(job.temperature),
        scratch_(static_cast<T*>(job.scratch)),
        most_width_(job.graph->most_width) {}

  static HWY_INLINE V at(const T* from) { return hn::LoadU(D(), from); }
  static HWY_INLINE V all(T value) { return hn::Set(D(), value); }
  /// To subtract this in place of minus infinity leaves minus infinity as it is, and makes no NaN.
  static HWY_INLINE V finite(V logs) { return hn::Max(logs, all(std::numeric_limits<T>::lowest())); }
  static HWY_INLINE V from_lanes(V x, hn::Vec<Indices> lanes) {
    return hn::TableLookupLanes(x, hn::IndicesFromVec(D(), lanes));
  }

  HWY_INLINE std::int32_t width_of(std::int32_t node) const {
    return kVectors > 0 ? kVectors * kWidth : nodes_[node + 1].unaries - nodes_[node].unaries;
  }
  HWY_INLINE Row row(std::int64_t number, std::int32_t node) const {
    return Row(scratch_ + number * most_width_, width_of(node));
  }

  /// Returns the node's part of the bound.
  HWY_INLINE double send_from(std::int32_t node, bool is_forward, Share& last_share) const {
    const PairGraph::Node own = nodes_[node];
    const std::int32_t end = nodes_[node + 1].first_link;
    Row belief = row(0, node);
    belief.fill([&](std::int32_t first) PLAIT_INLINE {
      V sum = at(unaries_ + own.unaries + first);
      for (std::int32_t i = own.first_link; i < end; ++i)
        sum = hn::Add(sum, at(messages_ + links_[i].message + first));
      return sum;
    });
    const std::span<const Link> targets(links_ + (is_forward ? own.first_later : own.first_link),
                                        links_ + (is_forward ? end : own.first_later));
    const T share = last_share.among(std::max(own.first_later - own.first_link, end - own.first_later));
    const double kept = 1 - share * static_cast<double>(targets.size());
    double bound = !is_forward && kept > 0 ? kept * hn::GetLane(belief.peak()) : 0;
    belief.fill([&](std::int32_t first) PLAIT_INLINE { return hn::Mul(belief[first], all(share)); });

    for (const Link& link : targets) {
      T* const message = messages_ + link.message;
      Row cavity = row(1, node);
      cavity.fill([&](std::int32_t first)
                      PLAIT_INLINE { return hn::Sub(belief[first], finite(at(message + first))); });
      const T* const values = values_ + link.outgoing;
      const auto settle = [&](const Row& fresh, V peak, V floor) PLAIT_INLINE {
        fresh.for_each([&](std::int32_t first) PLAIT_INLINE {
          hn::StoreU(hn::Max(hn::Sub(fresh[first], finite(peak)), floor), D(), message + first);
        });
        bound += hn::GetLane(peak);
      };
      if (link.incoming < 0 && HWY_LIKELY(values[PairGraph::kSame] == 0)) {
        const V peak = cavity.peak();  // the steps leave it as it is, so it need not wait for them
        if (values[PairGraph::kStep] > values[PairGraph::kCap]) pass_steps(values, cavity);
        settle(cavity, peak, all(values[PairGraph::kCap]));
        continue;
      }
      Row fresh = row(2, link.other);
      if (link.incoming >= 0) {
        pass_table(cavity.numbers(), own.states, values, fresh);
      } else {
        const T* const passed = pass_reward(cavity.numbers(), cavity.width(), values[PairGraph::kSame],
                                            scratch_ + 2 * std::int64_t{most_width_});
        fresh.fill([&](std::int32_t first) PLAIT_INLINE { return at(passed + first); });
      }
      settle(fresh, fresh.peak(), all(kZeroWeight));
    }
    return bound;
  }

  static HWY_INLINE void pass_table(const T* cavity, std::int32_t states, const T* table, Row& fresh) {
    const std::int64_t pitch = fresh.width();
    fresh.fill([&](std::int32_t first) PLAIT_INLINE {
      const auto through = [&](std::int32_t from) PLAIT_INLINE {
        return hn::Add(all(cavity[from]), at(table + from * pitch + first));
      };
      // Two maxima halve the wait. With an odd number of states they share the last.
      V even = through(states - 1);
      V odd = through(states - 2);
      for (std::int32_t from = 0; from + 2 < states; from += 2) {
        even = hn::Max(even, through(from));
        odd = hn::Max(odd, through(from + 1));
      }
      return hn::Max(even, odd);
    });
  }

  /// Each state takes the best of the others, or its own at a loss.
  static HWY_NOINLINE const T* pass_reward(const T* cavity, std::int32_t count, T same, T* passed) {
    const std::int64_t best = std::max_element(cavity, cavity + count) - cavity;
    std::fill_n(passed, count, cavity[best]);
    passed[best] += same;
    for (std::int32_t other = 0; other < count; ++other) {
      if (other != best) passed[best] = std::max(passed[best], cavity[other]);
    }
    return passed;
  }

  /// The distance transform, as far as the cap. Within a vector the distances double. A lane that would read
  /// past the end takes the last, at a cost that is too high and so does no harm.
  static HWY_INLINE void pass_steps(const T* values, Row& logs) {
    const T step = values[PairGraph::kStep];
    const auto lanes = hn::Iota(Indices(), 0);
    const auto last = hn::Set(Indices(), kWidth - 1);
    logs.fill([&](std::int32_t first) PLAIT_INLINE {
      V own = logs[first];
      T steps = step;
      PLAIT_UNROLL for (std::int32_t distance = 1; distance < kWidth; distance *= 2, steps *= 2) {
        if (steps <= values[PairGraph::kCap]) break;
        const auto shift = hn::Set(Indices(), distance);
        const V nearby = hn::Max(from_lanes(own, hn::Min(hn::Add(lanes, shift), last)),
                                 from_lanes(own, hn::Max(hn::Sub(lanes, shift), hn::Zero(Indices()))));
        own = hn::Max(own, hn::Add(nearby, all(steps)));
      }
      return own;
    });
    // Between vectors, it carries on from the nearest lane of the one before, and then of the one after.
    const V from_below = hn::Mul(hn::Iota(D(), 1), all(step));
    const V from_above = hn::Reverse(D(), from_below);
    logs.for_each([&](std::int32_t first) PLAIT_INLINE {
      if (first > 0)
        logs.set(first, hn::Max(logs[first], hn::Add(from_lanes(logs[first - kWidth], last), from_below)));
    });
    logs.for_each([&](std::int32_t done) PLAIT_INLINE {
      if (const std::int32_t first = logs.width() - 2 * kWidth - done; first >= 0)
        logs.set(first, hn::Max(logs[first], hn::Add(all(hn::GetLane(logs[first + kWidth])), from_above)));
    });
  }

  /// A factor's logarithms for a vector of this end's states, given the label at the far end.
  HWY_INLINE V weights(const Link& link, std::int32_t first, std::int64_t width) const {
    const std::int32_t label = labels_[link.other];
    if (link.incoming >= 0) return at(values_ + link.incoming + label * width + first);
    const T* const values = values_ + link.outgoing;
    const V distance = hn::Abs(hn::Add(hn::Iota(D(), 0), all(static_cast<T>(first - label))));
    return hn::IfThenElse(
        hn::Eq(distance, hn::Zero(D())), all(values[PairGraph::kSame]),
        hn::Max(hn::Mul(distance, all(values[PairGraph::kStep])), all(values[PairGraph::kCap])));
  }

  HWY_INLINE void choose_for(std::int32_t node, bool takes_messages, LabellingSums& sums) const {
    const PairGraph::Node own = nodes_[node];
    const std::int32_t end = nodes_[node + 1].first_link;
    const V penalty = all(static_cast<T>(ops::penalty_of_zero(dtype_of<T>())));
    Row settled = row(0, node);
    Row totals = row(1, node);
    totals.fill([&](std::int32_t first) PLAIT_INLINE {
      V sum = at(unaries_ + own.unaries + first);
      for (std::int32_t i = own.first_link; i < own.first_later; ++i)
        sum = hn::Add(sum, hn::Max(weights(links_[i], first, totals.width()), penalty));
      settled.set(first, sum);
      for (std::int32_t i = own.first_later; i < end; ++i) {
        const V logs = takes_messages ? at(messages_ + links_[i].message + first)
                                      : weights(links_[i], first, totals.width());
        sum = hn::Add(sum, hn::Max(logs, penalty));
      }
      return sum;
    });
    if (temperature_ > 0) {
      const T* const noise = values_ + PairGraph::noise_for(node, temperature_);
      totals.fill([&](std::int32_t first) PLAIT_INLINE {
        return hn::MulAdd(at(noise + first), all(static_cast<T>(temperature_)), totals[first]);
      });
    }
    const V peak = totals.peak();
    std::int32_t best = labels_[node];
    if (takes_messages || totals.numbers()[best] < hn::GetLane(peak)) {
      best = -1;
      totals.for_each([&](std::int32_t first) PLAIT_INLINE {
        const auto lane = static_cast<std::int32_t>(hn::FindFirstTrue(D(), hn::Eq(totals[first], peak)));
        best = best < 0 && lane >= 0 ? first + lane : best;
      });
    }
    sums.moves += std::exchange(labels_[node], best) != best ? 1 : 0;
    sums.log += settled.numbers()[best];
  }

  const PairGraph::Node* nodes_;
  const Link* links_;
  const T* unaries_;
  const T* values_;
  T* messages_;
  std::int32_t* labels_;
  double temperature_;
  T* scratch_;
  std::int32_t most_width_;
};

template <class D, int kVectors>
LabellingKernels kernels_of() {
  return {Labeller<D, kVectors>::send, Labeller<D, kVectors>::choose};
}

/// For rows that are all `kWidth` floats.
template <std::int64_t kWidth>
LabellingKernels kernels_for_width() {
  constexpr std::int64_t kVectors = (kWidth + kLanes<float> - 1) / kLanes<float>;
  return kernels_of < hn::CappedTag<float, std::min(kWidth, kLanes<float>)>,
         kVectors <= 2 ? kVectors : 0 > ();
}

LabellingKernels labelling_table(const PairGraph& graph) {
  if (graph.dtype == DType::float64) return kernels_of<hn::CappedTag<double, 4>, 0>();
  switch (graph.most_width) {
    case 4: return kernels_for_width<4>();
    case 8: return kernels_for_width<8>();
    case 16: return kernels_for_width<16>();
    case 32: return kernels_for_width<32>();
    default: return kernels_of<Tag<float>, 0>();
  }
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(labelling_table);
LabellingKernels labelling_kernels(const ops::PairGraph& graph) {
  return HWY_DYNAMIC_DISPATCH(labelling_table)(graph);
}

}  // namespace plait::cpu
#endif
