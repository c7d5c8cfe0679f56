// Forward-backward and Viterbi, with lanes taking states. Sums are tried over weights, where a step is one
// product of a matrix and a vector. A case in which that may have lost a digit is done again in logarithms.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/forward_backward.cpp"
#include "kernels/forward_backward.hpp"

#include <hwy/foreach_target.h>

#include <numeric>

#include "kernels/inference-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace plait::cpu::HWY_NAMESPACE {
namespace {

using ops::PairForest;
using Answer = ops::ForwardBackward::Answer;

enum class Arithmetic : std::uint8_t { weights, sum_of_logs, max_of_logs };

/// No weight is above one, so underflow costs each at most 1e-308. That is nothing to a sum of this size.
constexpr double kLeastSafeWeight = 1e-200;
constexpr double kLowest = std::numeric_limits<double>::lowest();

HWY_NOINLINE void exponentiate(double* values, std::int64_t count) {
  for_each_vector<double>(count, [&](std::int64_t i, auto lanes) PLAIT_INLINE {
    store(Logs<double>::exp(load(values + i, lanes)), values + i, lanes);
  });
}

/// A table in the form that a product reads: for each vector of its columns, that part of every row.
class Panels {
 public:
  explicit Panels(double* memory) : memory_(memory) {}

  const double* data() const { return memory_; }
  /// What has been subtracted from the logarithms.
  double peak() const { return peak_; }

  struct Axis {
    std::int32_t extent;
    std::int32_t stride;
    bool operator==(const Axis&) const = default;
  };

  /// The edges of a chain share their table, so it is packed once.
  HWY_INLINE void hold(const double* table, Axis rows, Axis columns, std::int64_t lanes, bool as_weights) {
    if (table != table_ || rows != rows_ || columns != columns_)
      pack(table, rows, columns, lanes, as_weights);
  }

 private:
  /// The last column is repeated as padding, so that no extreme of a message changes.
  HWY_NOINLINE void pack(const double* table, Axis rows, Axis columns, std::int64_t lanes, bool as_weights) {
    table_ = table;
    rows_ = rows;
    columns_ = columns;
    const std::int64_t size = std::int64_t{rows.extent} * columns.extent;
    peak_ = as_weights ? std::max(*std::max_element(table, table + size), kLowest) : 0;
    double* next = memory_;
    for (std::int64_t first = 0; first < columns.extent; first += lanes) {
      for (std::int64_t row = 0; row < rows.extent; ++row) {
        for (std::int64_t lane = 0; lane < lanes; ++lane) {
          const std::int64_t column = std::min<std::int64_t>(first + lane, columns.extent - 1);
          *next++ = table[row * rows.stride + column * columns.stride] - peak_;
        }
      }
    }
    if (as_weights)
      exponentiate(memory_, (next - memory_ + kLanes<double> - 1) / kLanes<double> * kLanes<double>);
  }

  double* memory_;
  const double* table_ = nullptr;
  Axis rows_{};
  Axis columns_{};
  double peak_ = 0;
};

/// Vectors are no wider than the rows, since wider ones would overlap and stall each load on the last store.
template <std::size_t kMostLanes>
class Sweep {
 public:
  static double run(const PairForestJob& job) { return Sweep(job).solve(); }

 private:
  using D = hn::CappedTag<double, kMostLanes>;
  using V = hn::Vec<D>;
  static constexpr auto kStep = static_cast<std::int64_t>(hn::MaxLanes(D()));

  explicit Sweep(const PairForestJob& job)
      : job_(job),
        forest_(job.op->forest().get()),
        pitch_(forest_->pitch),
        messages_(belief(forest_->variable_count)),
        message_pitch_(job.marginals != nullptr ? pitch_ : 0),
        terms_(job.local + job.table_size) {}

  double solve() {
    if (job_.assignment != nullptr) {
      if (forward<Arithmetic::max_of_logs>()) {
        trace_back();
        return total_;
      }
      std::fill_n(job_.assignment, forest_->variable_count, 0);
    } else if (forward<Arithmetic::weights>()) {
      if (job_.marginals != nullptr) backward<Arithmetic::weights>();
      return total_;
    } else if (forward<Arithmetic::sum_of_logs>()) {
      if (job_.marginals != nullptr) backward<Arithmetic::sum_of_logs>();
      return total_;
    } else if (job_.marginals != nullptr) {
      std::fill_n(job_.marginals, forest_->state_count, 0);
    }
    return kImpossible;
  }

  static HWY_INLINE V all(double value) { return hn::Set(D(), value); }
  static HWY_INLINE V read(const double* from) { return hn::LoadU(D(), from); }
  static HWY_INLINE void write(V value, double* into) { hn::StoreU(value, D(), into); }

  HWY_INLINE double* belief(std::int64_t variable) const { return job_.rows + variable * pitch_; }
  HWY_INLINE double* message(std::int64_t child) const { return messages_ + child * message_pitch_; }

  /// Copies a row of logarithms less its peak, which it returns in each lane. The padding is impossible.
  HWY_INLINE V copy_less_peak(const double* logs, std::int64_t states, double* row,
                              hn::Mask<D>& is_nan) const {
    V peak = all(kImpossible);
    std::int64_t i = 0;
    for (; i + kStep <= states; i += kStep) peak = hn::Max(peak, read(logs + i));
    const V last =
        hn::IfThenElse(hn::FirstN(D(), states - i), load_part(D(), logs + i, states - i), all(kImpossible));
    peak = hn::MaxOfLanes(D(), hn::Max(peak, last));
    for (std::int64_t j = 0; j < pitch_; j += kStep) {
      const V tail = j == i ? last : all(kImpossible);
      const V value = hn::Sub(j < i ? read(logs + j) : tail, peak);
      is_nan = hn::Or(is_nan, hn::IsNaN(value));
      write(value, row + j);
    }
    return peak;
  }

  /// Sets each belief to the variable's unaries and priors. Returns false if they leave it no state.
  HWY_NOINLINE bool start(bool as_weights) {
    hn::Mask<D> is_nan = hn::FirstN(D(), 0);
    V peaks = all(0);
    double* row = job_.rows;
    for (const double* logs = job_.unaries; const auto [count, states] : forest_->variables) {
      for (std::int32_t i = 0; i < count; ++i, logs += states, row += pitch_)
        peaks = hn::Add(peaks, copy_less_peak(logs, states, row, is_nan));
    }
    total_ = 0;
    for (const std::int64_t constant : forest_->constants) total_ += job_.tables[constant];
    for (const PairForest::Run& run : forest_->priors) {
      for (std::int64_t i = 0; i < run.count; ++i) {
        const PairForest::Edge prior = run.at(i);
        row = belief(prior.child);
        for (std::int32_t state = 0; state < run.child_states; ++state)
          row[state] += job_.tables[prior.table + state];
        peaks = hn::Add(peaks, copy_less_peak(row, run.child_states, row, is_nan));
      }
    }
    total_ += hn::GetLane(peaks);
    if (as_weights) exponentiate(job_.rows, forest_->variable_count * pitch_);
    return hn::AllFalse(D(), is_nan) && total_ > kImpossible;
  }

  /// Folds `count` terms into `neutral`. Even and odd ones go separately, which halves the wait.
  template <class Fold, class Join>
  static HWY_INLINE V fold_terms(std::int64_t count, V neutral, const Fold& fold, const Join& join) {
    V even = neutral;
    V odd = neutral;
    std::int64_t i = 0;
    for (; i + 1 < count; i += 2) {
      even = fold(even, i);
      odd = fold(odd, i + 1);
    }
    return join(i < count ? fold(even, i) : even, odd);
  }

  static HWY_INLINE V sum_of_products(const double* x, std::int64_t count, const double* panel) {
    return fold_terms(
        count, all(0),
        [&](V sum, std::int64_t i)
            PLAIT_INLINE { return hn::MulAdd(all(x[i]), read(panel + i * kStep), sum); },
        [](V a, V b) PLAIT_INLINE { return hn::Add(a, b); });
  }

  static HWY_INLINE V max_of_sums(const double* x, std::int64_t count, const double* panel) {
    return fold_terms(
        count, all(kImpossible),
        [&](V most, std::int64_t i)
            PLAIT_INLINE { return hn::Max(most, hn::Add(all(x[i]), read(panel + i * kStep))); },
        [](V a, V b) PLAIT_INLINE { return hn::Max(a, b); });
  }

  /// The same, and writes the position of the largest term in each lane. Of equal ones, that is the first.
  static HWY_INLINE V best_of_sums(const double* x, std::int64_t count, const double* panel,
                                   double* positions) {
    const hn::RebindToSigned<D> integers;
    V most = hn::Add(all(x[0]), read(panel));
    auto best = hn::Zero(integers);
    auto position = best;
    for (std::int64_t i = 1; i < count; ++i) {
      const V sum = hn::Add(all(x[i]), read(panel + i * kStep));
      position = hn::Add(position, hn::Set(integers, 1));
      best = hn::IfThenElse(hn::RebindMask(integers, hn::Gt(sum, most)), position, best);
      most = hn::Max(most, sum);
    }
    write(hn::BitCast(D(), best), positions);
    return most;
  }

  /// Leaves in `terms_` the exponential of `log(i)` for each `i`. Narrow vectors share a wide exponential.
  template <class Log>
  HWY_INLINE void exponentials(std::int64_t count, const Log& log) const {
    for (std::int64_t i = 0; i < count; ++i) write(log(i), terms_ + i * kStep);
    for (std::int64_t i = 0; i < count * kStep; i += kLanes<double>)
      store(Logs<double>::exp(load(terms_ + i)), terms_ + i);
  }

  HWY_INLINE V log_sum_exp(const double* x, std::int64_t count, const double* panel) const {
    const V peak = hn::Max(max_of_sums(x, count, panel), all(kLowest));
    exponentials(count, [&](std::int64_t i) PLAIT_INLINE {
      return hn::Sub(hn::Add(all(x[i]), read(panel + i * kStep)), peak);
    });
    V sum = all(0);
    for (std::int64_t i = 0; i < count; ++i) sum = hn::Add(sum, read(terms_ + i * kStep));
    write(sum, terms_);
    store(Logs<double>::log(load(terms_)), terms_);
    return hn::Add(peak, read(terms_));
  }

  /// Returns false after a contradiction or, with weights, if digits may have been lost.
  template <Arithmetic kArithmetic>
  HWY_NOINLINE bool forward() {
    constexpr bool kAsWeights = kArithmetic == Arithmetic::weights;
    if (!start(kAsWeights)) return false;
    Panels panels(job_.local);
    double peaks = 0;
    std::int64_t exponents = 0;
    for (const PairForest::Run run : forest_->edges) {
      for (std::int64_t i = 0; i < run.count; ++i) {
        const PairForest::Edge edge = run.at(i);
        panels.hold(job_.tables + edge.table, {run.child_states, run.child_stride},
                    {run.parent_states, run.parent_stride}, kStep, kAsWeights);
        double* const child = belief(edge.child);
        double* const sent = message(edge.child);
        double* const parent = belief(edge.parent);
        V peak = all(kImpossible);
        V part = peak;
        for (std::int64_t j = 0; j < run.parent_states; j += kStep) {
          const double* const panel = panels.data() + j * run.child_states;
          if constexpr (kAsWeights) {
            part = sum_of_products(child, run.child_states, panel);
            if (!hn::AllTrue(D(), hn::Ge(part, all(kLeastSafeWeight)))) return false;
          } else if constexpr (kArithmetic == Arithmetic::sum_of_logs) {
            part = log_sum_exp(child, run.child_states, panel);
          } else {
            part = best_of_sums(child, run.child_states, panel, terms_ + j);
          }
          write(part, sent + j);
          peak = hn::Max(peak, part);
        }
        peak = hn::MaxOfLanes(D(), peak);
        if constexpr (kAsWeights) {
          // A power of two that brings the peak just under one needs no division, and no logarithm.
          const hn::RebindToUnsigned<D> words;
          const auto exponent = hn::ShiftRight<52>(hn::BitCast(words, peak));
          const V scale = hn::BitCast(D(), hn::ShiftLeft<52>(hn::Sub(hn::Set(words, 2045), exponent)));
          for (std::int64_t j = 0; j < run.parent_states; j += kStep)
            write(hn::Mul(read(parent + j), hn::Mul(read(sent + j), scale)), parent + j);
          exponents += static_cast<std::int64_t>(hn::GetLane(exponent)) - 1022;
          peaks += panels.peak();
        } else {
          if (hn::GetLane(peak) == kImpossible) return false;
          for (std::int64_t j = 0; j < run.parent_states; j += kStep)
            write(hn::Add(read(parent + j), hn::Sub(read(sent + j), peak)), parent + j);
          peaks += hn::GetLane(peak);
          // The child's row is free now, and takes its best state given each of the parent's.
          for (std::int64_t j = 0; kArithmetic == Arithmetic::max_of_logs && j < run.parent_states;
               j += kStep)
            write(read(terms_ + j), child + j);
        }
      }
    }
    total_ += peaks + static_cast<double>(exponents) * std::numbers::ln2;
    return finish_roots(kArithmetic);
  }

  /// Adds each root's total, and leaves it its probabilities, or its best state.
  HWY_NOINLINE bool finish_roots(Arithmetic arithmetic) {
    for (const PairForest::Run& run : forest_->roots) {
      for (std::int64_t i = 0; i < run.count; ++i) {
        const std::int32_t root = run.at(i).child;
        const std::span row(belief(root), run.child_states);
        if (arithmetic != Arithmetic::weights) {
          const auto best = std::ranges::max_element(row);
          const double peak = *best;
          if (peak == kImpossible) return false;
          total_ += peak;
          if (arithmetic == Arithmetic::max_of_logs) {
            job_.assignment[root] = best - row.begin();
            continue;
          }
          for (double& value : row) value = std::exp(value - peak);
        }
        const double sum = std::accumulate(row.begin(), row.end(), 0.0);
        if (sum < kLeastSafeWeight) return false;
        for (double& value : row) value /= sum;
        std::fill(row.data() + row.size(), row.data() + pitch_, 0);
        total_ += std::log(sum);
      }
    }
    return true;
  }

  /// Turns each belief into probabilities, after its parent's.
  template <Arithmetic kArithmetic>
  HWY_NOINLINE void backward() {
    constexpr bool kAsWeights = kArithmetic == Arithmetic::weights;
    Panels panels(job_.local);
    for (auto place = std::ssize(forest_->edges) - 1; place >= 0; --place) {
      const PairForest::Run run = forest_->edges[place];
      for (std::int64_t i = run.count - 1; i >= 0; --i) {
        const PairForest::Edge edge = run.at(i);
        panels.hold(job_.tables + edge.table, {run.parent_states, run.parent_stride},
                    {run.child_states, run.child_stride}, kStep, kAsWeights);
        double* const child = belief(edge.child);
        double* const sent = message(edge.child);
        const double* const parent = belief(edge.parent);
        for (std::int64_t j = 0; kAsWeights && j < run.parent_states; j += kStep)
          write(hn::Mul(read(parent + j), hn::Div(all(1), read(sent + j))), sent + j);
        for (std::int64_t k = 0; k < run.child_states; k += kStep) {
          const double* const panel = panels.data() + k * run.parent_states;
          const V own = read(child + k);
          if constexpr (kAsWeights) {
            write(hn::Mul(own, sum_of_products(sent, run.parent_states, panel)), child + k);
          } else {
            exponentials(run.parent_states, [&](std::int64_t j) PLAIT_INLINE {
              return hn::Sub(hn::Add(own, read(panel + j * kStep)), all(std::max(sent[j], kLowest)));
            });
            write(sum_of_products(parent, run.parent_states, terms_), child + k);
          }
        }
      }
    }
    write_marginals();
  }

  /// Rounding makes the sums drift along a chain, so each is made one again.
  HWY_NOINLINE void write_marginals() const {
    const double* row = job_.rows;
    for (double* marginal = job_.marginals; const auto [count, states] : forest_->variables) {
      for (std::int32_t i = 0; i < count; ++i, marginal += states, row += pitch_) {
        V sum = all(0);
        for (std::int64_t j = 0; j < states; j += kStep) sum = hn::Add(sum, read(row + j));
        sum = hn::SumOfLanes(D(), sum);
        std::int64_t j = 0;
        for (; j + kStep <= states; j += kStep) write(hn::Div(read(row + j), sum), marginal + j);
        if (j < states) store_part(D(), hn::Div(read(row + j), sum), marginal + j, states - j);
      }
    }
  }

  HWY_NOINLINE void trace_back() const {
    for (auto place = std::ssize(forest_->edges) - 1; place >= 0; --place) {
      const PairForest::Run run = forest_->edges[place];
      for (std::int64_t i = run.count - 1; i >= 0; --i) {
        const PairForest::Edge edge = run.at(i);
        job_.assignment[edge.child] =
            std::bit_cast<std::int64_t>(belief(edge.child)[job_.assignment[edge.parent]]);
      }
    }
  }

  PairForestJob job_;
  const PairForest* forest_;
  std::int64_t pitch_;
  double* messages_;
  std::int64_t message_pitch_;
  double* terms_;
  double total_ = 0;
};

PairForestKernel find_pair_forest_kernel(std::int64_t pitch) {
  constexpr std::size_t kWidest = kLanes<double>;
  if (pitch > 4) return Sweep<kWidest>::run;
  if (pitch > 2) return Sweep<std::min<std::size_t>(4, kWidest)>::run;
  return Sweep<std::min<std::size_t>(2, kWidest)>::run;
}

}  // namespace
}  // namespace plait::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace plait::cpu {

HWY_EXPORT(find_pair_forest_kernel);
PairForestKernel pair_forest_kernel(std::int64_t pitch) {
  return HWY_DYNAMIC_DISPATCH(find_pair_forest_kernel)(pitch);
}

}  // namespace plait::cpu
#endif
