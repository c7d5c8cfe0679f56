// TRW-S as a graph program. Sweeps lower the bound, and every few of them labels are decoded and improved.
// Each case of a batch stops on its own.
#include "base/fail.hpp"
#include "bp/pair_layout.hpp"
#include "graph/front_end.hpp"
#include "ops/assignments.hpp"
#include "ops/labelling.hpp"

namespace plait::bp {
namespace {

using Given = ops::ChooseLabels::Given;

/// Sweeps that visit this many numbers in all take some milliseconds. Until then, only `tol` stops a run, and
/// each sweep is decoded and thoroughly improved.
constexpr std::int64_t kCheapWork = 1 << 22;
constexpr std::int64_t kFewestCheapSweeps = 16;
constexpr std::int64_t kMostCheapSweeps = 128;
/// Decoding and one pass of local moves cost about as much as a sweep.
constexpr std::int64_t kSweepsPerDecoding = 4;
/// The gap has stalled when it shrinks by less than this share in so many sweeps.
constexpr double kLeastProgress = 0.05;
constexpr std::int64_t kSweepsPerVerdict = 16;
/// Annealing starts at this many times the gap for each node, and takes about four times as long as the
/// sweeps.
constexpr double kHottest = 4;
constexpr double kAnnealingPassesPerSweep = 8;

/// The variables of one run, and the statements that work on them. Scores and bounds are sums of packed
/// numbers, which are at most zero, so their ratio does not depend on the scale of any factor.
class Reweighting {
 public:
  Reweighting(Script& script, const PairLayout& layout, const Settings& settings, const Cases& cases)
      : script_(&script),
        graph_(layout.graph),
        settings_(settings),
        cases_(cases),
        values_(script.constant(layout.values)),
        packed_(apply<ops::PackLabelUnaries>({cases.unaries}, graph_)),
        messages_(script, graph_->dtype, {cases.count(), graph_->message_size}, "messages"),
        labels_(script, DType::int32, {cases.count(), graph_->node_count()}, "labels"),
        best_labels_(script, DType::int32, labels_.shape(), "best labels"),
        score_(script, DType::float64, {cases.count()}, "score"),
        best_score_(script, DType::float64, {cases.count()}, "best score"),
        bound_(script, DType::float64, {cases.count()}, "bound"),
        earlier_gap_(script, DType::float64, {cases.count()}, "earlier gap"),
        sweeps_(script, DType::int64, {cases.count()}, "sweeps"),
        is_settled_(script, DType::boolean, {cases.count()}, "settled"),
        active_(script, DType::boolean, {cases.count()}, "active") {}

  NamedTensors append() {
    start();
    script_->repeat_while([&] { return active_.any(); }, [&] { sweep(); });
    if (most_sweeps() == 0) decode(is_possible(), is_possible());
    improve(best_labels_, is_possible(), is_possible());
    best_score_ = score_;
    if (!settings_.iterations) {
      const Value is_open = is_possible() && !is_within(settings_.gap);
      script_->if_else(is_open.any(), [&] { anneal(is_open); });
    }
    return answers();
  }

 private:
  std::int64_t most_sweeps() const {
    return settings_.iterations.value_or(settings_.max_iter.value_or(kDefaultMaxIter));
  }
  std::int64_t cheap_sweeps() const {
    // A short message costs as much as one of 16 numbers, and has two links.
    const auto numbers = std::max<std::int64_t>({graph_->message_size, 8 * std::ssize(graph_->links), 1});
    const std::int64_t sweeps = kCheapWork / numbers;
    return sweeps < kFewestCheapSweeps ? 0 : std::min(sweeps, kMostCheapSweeps);
  }
  Value is_possible() const { return packed_[1] + bound_ > kImpossible; }
  Value gap() const { return bound_ - best_score_; }
  Value is_within(double share) const { return gap() <= bound_ * -share; }

  /// A warm start keeps only finite messages, since the evidence that ruled a state out may have changed.
  void start() {
    script_->if_else(
        cases_.warm.any(),
        [&] {
          messages_ = where(cases_.warm.reshape({-1, 1}) && is_finite(messages_), messages_, 0);
        },
        [&] { messages_ = 0; });
    best_labels_ = 0;
    best_score_ = kImpossible;
    bound_ = 0;
    earlier_gap_ = -kImpossible;
    sweeps_ = 0;
    is_settled_ = false;
    active_ = is_possible() && sweeps_ < most_sweeps();
  }

  void sweep() {
    const std::vector<Value> swept =
        apply<ops::ReweightMessages>({packed_[0], values_, messages_, active_}, graph_);
    messages_ = swept[0];
    bound_ = min(bound_, swept[1]);
    sweeps_ = where(active_, sweeps_ + 1, sweeps_);

    const Value is_cheap = sweeps_ < cheap_sweeps();
    const Value is_last = sweeps_ == most_sweeps();
    const Value is_due = active_ && (is_cheap || is_last || sweeps_ % kSweepsPerDecoding == 0);
    script_->if_else(is_due.any(), [&] {
      decode(is_due, is_cheap);
      if (!settings_.iterations) judge(is_due, is_cheap && !is_last);
    });
    if (!cases_.progress.empty()) report_progress();
    active_ = active_ && is_possible() && !is_settled_ && !is_last;
  }

  /// The gap as a share of the bound, which counts as 1 until some labels are that close.
  void report_progress() const {
    const Value share = where(is_within(1), where(bound_ < 0, gap() / -bound_, 0), 1);
    send(*script_, concat({cast(sweeps_, DType::float64).max({0}, true), share.max({0}, true)}, 0),
         cases_.progress);
  }

  /// Leaves the score of the `wanted` labels in `score_`, and returns whether any has changed.
  Value choose(Variable& labels, Given given, const Value& wanted,
               const std::optional<Value>& temperature = {}) {
    const Value cold = script_->constant(Array::zeros(DType::float64, {cases_.count()}));
    const std::vector<Value> chosen = apply<ops::ChooseLabels>(
        {packed_[0], values_, messages_, wanted, labels, temperature.value_or(cold)}, graph_, given);
    labels = chosen[0];
    score_ = where(wanted, chosen[1], score_);
    return chosen[2] > 0;
  }

  /// Makes one pass of local moves, and where it `is_thorough` goes on until none helps.
  void improve(Variable& labels, const Value& wanted, const Value& is_thorough) {
    Variable is_moving(wanted);
    Variable passes(score_.number(0));
    script_->repeat_while([&] { return is_moving.any(); },
                          [&] {
                            passes += 1;
                            is_moving = choose(labels, Given::labels, is_moving) && is_thorough &&
                                        passes < ops::kMostPassesOfMoves;
                          });
  }

  void decode(const Value& wanted, const Value& is_thorough) {
    choose(labels_, Given::messages, wanted);
    improve(labels_, wanted, is_thorough);
    keep_if_best(wanted);
  }

  /// A gap that stays open shows factors that frustrate each other. The relaxation then says little about the
  /// labels, and simulated annealing does better. The gap for each node sets the scale of the temperature.
  void anneal(const Value& wanted) {
    const Value passes = cast(sweeps_, DType::float64) * kAnnealingPassesPerSweep;
    const Variable hottest(gap() * (kHottest / std::max(graph_->node_count(), 1)));
    Variable left(where(wanted, passes, 0));
    labels_ = best_labels_;
    script_->repeat_while([&] { return (left > 0).any(); },
                          [&] {
                            choose(labels_, Given::labels, left > 0, hottest * (left / passes));
                            keep_if_best(left > 0);
                            left -= 1;
                          });
    improve(best_labels_, wanted, wanted);
  }

  void keep_if_best(const Value& wanted) {
    const Value is_better = wanted && score_ > best_score_;
    best_labels_ = where(is_better.reshape({-1, 1}), labels_, best_labels_);
    best_score_ = where(is_better, score_, best_score_);
  }

  void judge(const Value& wanted, const Value& is_cheap) {
    const Value has_verdict = sweeps_ % kSweepsPerVerdict == 0;
    const Value has_stalled = has_verdict && gap() >= earlier_gap_ * (1 - kLeastProgress);
    const Value is_enough = is_within(std::min(settings_.tol, settings_.gap)) ||
                            (!is_cheap && (is_within(settings_.gap) || has_stalled));
    is_settled_ = is_settled_ || (wanted && is_enough);
    earlier_gap_ = where(has_verdict, gap(), earlier_gap_);
  }

  NamedTensors answers() const {
    const auto code = [&](Status status) { return status_code(*script_, status); };
    const std::vector<Value> read = apply<ops::ReadLabels>({cases_.unaries, best_labels_}, graph_);
    const Value possible = is_possible();
    const Value score = where(possible, read[1], kImpossible);
    const Value bound = packed_[1] + bound_;
    const Value stopped = settings_.iterations
                              ? code(Status::done)
                              : where(is_settled_, code(Status::converged), code(Status::max_iter));
    return {{"assignment", where(possible.reshape({-1, 1}), read[0], 0)},
            {"log10_score", to_log10(score)},
            {"log10_bound", to_log10(where(possible, max(bound, score), kImpossible))},
            {"iterations", sweeps_},
            {"status", where(possible, where(score > kImpossible, stopped, code(Status::infeasible)),
                             code(Status::contradiction))}};
  }

  Script* script_;
  std::shared_ptr<const ops::PairGraph> graph_;
  Settings settings_;
  Cases cases_;
  Value values_;
  std::vector<Value> packed_;  // the unaries, and their offset
  Variable messages_;
  Variable labels_;
  Variable best_labels_;
  Variable score_;
  Variable best_score_;
  Variable bound_;
  Variable earlier_gap_;
  Variable sweeps_;
  Variable is_settled_;
  Variable active_;
};

class Trws final : public Inference {
 public:
  Trws(const Factors& factors, const Settings& settings)
      : layout_(lay_out_pairs(factors, settings.dtype)), settings_(settings) {}

  Method method() const override { return Method::trws; }
  double size() const override { return layout_.graph->message_size + 2.0 * layout_.graph->unary_size; }

  NamedTensors append(Script& script, const Cases& cases) const override {
    const graph::Label label(script.graph(), "TRW-S");
    return Reweighting(script, layout_, settings_, cases).append();
  }

 private:
  PairLayout layout_;
  Settings settings_;
};

}  // namespace

std::unique_ptr<Inference> set_up_trws(const Factors& factors, const Settings& settings) {
  if (settings.task != Task::map)
    fail("the method trws finds only assignments; use the task map, or the method bp");
  if (!is_pairwise(*factors))
    fail("the method trws takes only factors of one or two variables; use the method bp");
  return std::make_unique<Trws>(factors, settings);
}

}  // namespace plait::bp
