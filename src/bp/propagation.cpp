// Belief propagation as a graph program. Each case of a batch stops on its own.
#include "bp/decoding_order.hpp"
#include "bp/inference.hpp"
#include "bp/message_layout.hpp"
#include "bp/peak_bound.hpp"
#include "graph/front_end.hpp"
#include "ops/factor_marginals.hpp"
#include "ops/messages.hpp"

namespace plait::bp {
namespace {

using ops::Domain;
using ops::MessageGraph;

constexpr double kInfinity = -kImpossible;

/// Messages that arrive together can cancel, and leave a belief as it was for one sweep, but not for two.
constexpr int kQuietSweeps = 2;

/// Decoding an assignment costs as much as tens of sweeps. So it is done after the last, and otherwise at
/// ever longer intervals from this one on.
constexpr double kFirstDecoding = 16;
constexpr double kGrowthOfIntervals = 1.5;
/// It is also done after each of the first sweeps, until it has visited this many numbers: a few
/// milliseconds.
constexpr double kCheapDecoding = 1 << 17;

/// Until the messages of a code settle, its words break some check and are all worth nothing.
double sweeps_that_are_each_decoded(const MessageGraph& graph) {
  const bool is_code = std::ranges::count(graph.groups, FactorKind::parity, &MessageGraph::Group::kind) > 0;
  return is_code ? 0 : std::floor(kCheapDecoding / graph.message_size);
}

bool can_be_odds(const MessageGraph& graph, const Settings& settings) {
  const auto is_binary = [](const MessageGraph::VariableBlock& block) { return block.states == 2; };
  const auto is_pair_in_range =
      [range = ops::OddsRange(graph, settings.dtype)](const MessageGraph::Group& group) {
        return MessageGraph::is_binary_pair(group) && group.span <= range.span;
      };
  return settings.task != Task::map && std::ranges::all_of(graph.blocks, is_binary) &&
         std::ranges::all_of(graph.groups, is_pair_in_range);
}

/// The host's preparation of a graph, or of one rank's part, which every appended propagation shares.
struct Setup {
  Setup(const Factors& factors, const Settings& settings, const std::shared_ptr<const Border>& border)
      : decoding_order(border && settings.task == Task::map ? find_decoding_order(*factors, *border)
                                                            : DecodingOrder()),
        structure(lay_out_messages(factors, settings, border.get(), decoding_order.settled)),
        border_exchange(border ? std::optional(BorderExchange(*structure, border)) : std::nullopt),
        suits_odds(border ? !border->ranks->any(!can_be_odds(*structure, settings))
                          : !structure->groups.empty() && can_be_odds(*structure, settings)) {}

  DecodingOrder decoding_order;
  std::shared_ptr<const MessageGraph> structure;
  std::optional<BorderExchange> border_exchange;
  bool suits_odds;
};

/// The best assignment that each case has seen.
struct Incumbent {
  Incumbent(Script& script, std::int64_t cases, std::int64_t variables)
      : assignment(script, DType::int64, {cases, variables}, "best assignment"),
        score(script, DType::float64, {cases}, "best score"),
        next_sweep(script, DType::float64, {cases}, "next decoding") {
    score = kImpossible;
    next_sweep = kFirstDecoding;
  }

  /// Of equals it takes the later, which is nearer to convergence.
  void offer(const std::vector<Value>& decoded, const Value& is_offered) {
    const Value is_better = is_offered && decoded[1] >= score;
    assignment = where(is_better.reshape({-1, 1}), decoded[0], assignment);
    score = where(is_better, decoded[1], score);
  }

  Variable assignment;
  Variable score;
  Variable next_sweep;
};

/// The variables of one propagation, and the statements that work on them.
class Propagation {
 public:
  Propagation(Script& script, const Setup& setup, const Settings& settings, const Cases& cases)
      : script_(&script),
        structure_(setup.structure),
        border_(setup.border_exchange ? &*setup.border_exchange : nullptr),
        decoding_order_(&setup.decoding_order),
        suits_odds_(setup.suits_odds),
        settings_(settings),
        cases_(cases),
        messages_(script, settings.dtype, {cases.count(), structure_->message_size}, "messages"),
        beliefs_(script, settings.dtype, {cases.count(), structure_->belief_size}, "beliefs"),
        change_(script, DType::float64, {cases.count()}, "change"),
        sweeps_(script, DType::float64, {cases.count()}, "sweeps"),
        quiet_(script, DType::float64, {cases.count()}, "quiet sweeps"),
        log_z_(script, DType::float64, {cases.count()}, "log Z"),
        active_(script, DType::boolean, {cases.count()}, "active") {
    if (settings.task == Task::map)
      best_.emplace(script, cases.count(), structure_->factors->variable_count());
  }

  NamedTensors append() {
    const Value unaries = apply<ops::PackUnaries>({cases_.unaries}, structure_)[0];
    start();
    if (suits_odds_) sweep_as_odds(unaries);
    sweep(unaries, Domain::logs, every_case());
    return answers(unaries);
  }

 private:
  Value every_case() const {
    return script_->constant(Array::from({cases_.count()}, std::vector(cases_.count(), true)));
  }

  Value largest(const Value& values) const {
    return cases_.count() == 1 ? values : as_type(values, DType::float64).max({0}, true);
  }

  Value over_ranks(Combine combine, const Value& own) const {
    if (border_ == nullptr) return own;
    return own.with(cases_.exchanges->all_reduce(script_->graph(), *script_, combine, {own})[0]);
  }

  Value on_all_ranks(const Value& holds) const {
    return border_ != nullptr ? !over_ranks(Combine::max, !holds) : holds;
  }

  /// A warm start keeps only finite messages, since the evidence that ruled a state out may have changed.
  /// Afterwards `active_` marks the cases whose messages are within the range of odds.
  void start() {
    const auto warm = [&] {
      messages_ = where(cases_.warm.reshape({-1, 1}) && is_finite(messages_), messages_, 0);
      if (suits_odds_) active_ = is_within_odds(messages_);
    };
    const auto cold = [&] {
      messages_ = 0;
      active_ = true;
    };
    script_->if_else(largest(cases_.warm), warm, cold);
    sweeps_ = 0;
    quiet_ = 0;
    log_z_ = kImpossible;
  }

  Value is_within_odds(const Value& logs) const {
    if (logs.size() == 0) return every_case();
    const double most = ops::OddsRange(*structure_, settings_.dtype).message;
    return logs.max({1}) < most && logs.min({1}) > -most;
  }

  /// Odds are several times as quick as logarithms. A case goes on in logarithms if it leaves their range.
  void sweep_as_odds(const Value& unaries) {
    const Value chosen = on_all_ranks(is_within_odds(unaries) && active_);
    const auto in_domain = [&](const Value& values, Domain domain) {
      return apply<ops::ChangeDomain>({values, chosen}, domain)[0];
    };
    script_->if_else(largest(chosen), [&] {
      messages_ = in_domain(messages_, Domain::odds);
      sweep(in_domain(unaries, Domain::odds), Domain::odds, chosen);
      messages_ = in_domain(messages_, Domain::logs);
      if (waits_for_log_z()) quiet_ = 0;
    });
  }

  void update_beliefs(const Value& unaries, Domain domain, const Value& active, bool measures) {
    const auto update = [&](const std::shared_ptr<const MessageGraph>& variables) {
      const std::vector<Value> updated = apply<ops::UpdateBeliefs>(
          {unaries, messages_, beliefs_, change_, active}, variables, domain, measures);
      beliefs_ = updated[0];
      return updated[1];
    };
    if (border_ == nullptr) {
      change_ = update(structure_);
      return;
    }

    Value change = zeros_like(change_);
    const auto update_some = [&](const std::shared_ptr<const MessageGraph>& variables) {
      if (!variables->blocks.empty()) change = max(change, update(variables));
    };
    border_->exchange(*cases_.exchanges, border_->outgoing_messages(unaries, messages_, domain), messages_,
                      [&] { update_some(border_->interior()); });
    update_some(border_->shared());
    change_ = over_ranks(Combine::max, change);
  }

  double most_sweeps() const {
    return static_cast<double>(settings_.iterations.value_or(settings_.max_iter.value_or(kDefaultMaxIter)));
  }

  /// Sets `active_` to those of the `candidates` that need another sweep.
  void update_active(const Value& candidates) {
    Value goes_on = change_ < kInfinity && sweeps_ < most_sweeps();
    if (!settings_.iterations) goes_on &= quiet_ < kQuietSweeps;
    active_ = candidates && goes_on;
  }

  Value bethe_log_z(const Value& wanted) const {
    return over_ranks(Combine::sum,
                      apply<ops::BetheLogZ>({cases_.unaries, messages_, beliefs_, wanted}, structure_)[0]);
  }

  /// Beliefs near 0 or 1 can look settled while the damped messages, and so Bethe's estimate, still move. The
  /// estimate needs logarithms, so those take the last sweeps.
  bool waits_for_log_z() const { return settings_.task == Task::pr && settings_.damping > 0; }

  /// Whether the change in the last sweep is within the tolerance.
  Value is_quiet(Domain domain) {
    // A damped sweep goes only this share of the way.
    const double tol = settings_.tol * (1 - settings_.damping);
    Value beliefs_rest = change_ <= tol;
    if (!waits_for_log_z() || domain == Domain::odds) return beliefs_rest;

    const Value log_z = bethe_log_z(beliefs_rest && active_);
    const Value moved = abs(log_z - log_z_);
    log_z_ = log_z;
    return moved / (abs(log_z) + 1) <= tol;
  }

  void sweep(const Value& unaries, Domain domain, const Value& chosen) {
    update_beliefs(unaries, domain, chosen, false);
    update_active(chosen);
    const auto any_is_active = [&] { return largest(active_); };
    script_->repeat_while(any_is_active, [&] {
      messages_ = apply<ops::SendMessages>({messages_, beliefs_, active_}, structure_,
                                           semiring_of(settings_.task), domain, settings_.damping)[0];
      update_beliefs(unaries, domain, active_, !settings_.iterations);
      sweeps_ = where(active_, sweeps_ + 1, sweeps_);
      if (!settings_.iterations) quiet_ = where(active_, where(is_quiet(domain), quiet_ + 1, 0), quiet_);
      if (!cases_.progress.empty())
        send(*script_, concat({largest(sweeps_), largest(change_)}, 0), cases_.progress);
      update_active(active_);
      if (best_) decode_when_due(unaries);
    });
  }

  /// This is for the cases that go on. The others are decoded in the end.
  void decode_when_due(const Value& unaries) {
    // Ranks must agree on when to decode, and their shares differ.
    const double first_sweeps = border_ != nullptr ? 0 : sweeps_that_are_each_decoded(*structure_);
    if (first_sweeps == 0 && most_sweeps() <= kFirstDecoding) return;
    const Value is_next = sweeps_ >= best_->next_sweep;
    const Value is_due = active_ && (is_next || sweeps_ <= first_sweeps);
    best_->next_sweep = where(is_next, sweeps_ * kGrowthOfIntervals, best_->next_sweep);
    script_->if_else(largest(is_due), [&] { best_->offer(decode(unaries, is_due), is_due); });
  }

  /// Returns the assignment and its score. Across ranks, a component that has been decoded sends its chosen
  /// states in place of its messages, so that later components break ties consistently with it. Decoding it
  /// again in a later round gives the same states.
  std::vector<Value> decode(const Value& unaries, const Value& wanted) const {
    const auto decode_own = [&] {
      return apply<ops::DecodeAssignment>({cases_.unaries, messages_, beliefs_, wanted}, structure_, true);
    };
    if (border_ == nullptr) return decode_own();

    const auto choices_of = [&](const Value& assignment) {
      return border_->outgoing_states(assignment, settings_.dtype);
    };
    const auto send_across = [&](const Value& outgoing) {
      border_->exchange(*cases_.exchanges, outgoing, messages_);
    };
    const Value undecided = border_->outgoing_messages(unaries, messages_, Domain::logs);
    send_across(undecided);

    Variable now(*script_, DType::int64, {}, "round");
    now = 0;
    script_->repeat(decoding_order_->round_count - 1, [&] {
      const Value is_decided = border_->by_row(*script_, decoding_order_->rounds) <= now;
      send_across(where(is_decided, choices_of(decode_own()[0]), undecided));
      now += 1;
    });

    const std::vector<Value> decoded = decode_own();
    const Value choices = choices_of(decoded[0]);
    send_across(choices);
    // A rank departs from an earlier choice only if that has left it no possible state.
    const Value score = where(border_->agrees(choices, messages_), decoded[1], kImpossible);
    return {decoded[0], over_ranks(Combine::sum, score)};
  }

  NamedTensors answers(const Value& unaries) {
    const auto code = [&](Status status) { return status_code(*script_, status); };
    const Value is_possible = on_all_ranks(change_ < (structure_->constant > kImpossible ? kInfinity : 0));
    NamedTensors results = {{"iterations", cast(sweeps_, DType::int64)}};
    Value stopped = code(settings_.iterations ? Status::done : Status::converged);
    if (settings_.task == Task::mar) {
      const Value marginals = apply<ops::Marginals>({beliefs_, is_possible}, structure_)[0];
      results["marginals"] = marginals;
      if (settings_.factor_marginals) {
        results["factor_marginals"] =
            apply<ops::FactorMarginals>({marginals, messages_, beliefs_, is_possible}, structure_)[0];
      }
    } else if (settings_.task == Task::pr) {
      results["log10_z"] = to_log10(bethe_log_z(is_possible));
    } else {
      best_->offer(decode(unaries, is_possible), is_possible);
      const Value score = where(is_possible, best_->score, kImpossible);
      const Value bound = over_ranks(Combine::sum, sum_of_peaks(*structure_, cases_.unaries));
      results["assignment"] = where(is_possible.reshape({-1, 1}), best_->assignment, 0);
      results["log10_score"] = to_log10(score);
      results["log10_bound"] = to_log10(where(is_possible, max(bound, score), kImpossible));
      stopped = where(score > kImpossible, stopped, code(Status::infeasible));
    }
    if (!settings_.iterations) stopped = where(quiet_ < kQuietSweeps, code(Status::max_iter), stopped);
    results["status"] = where(is_possible, stopped, code(Status::contradiction));
    return results;
  }

  Script* script_;
  std::shared_ptr<const MessageGraph> structure_;
  const BorderExchange* border_;
  const DecodingOrder* decoding_order_;
  bool suits_odds_;
  Settings settings_;
  Cases cases_;
  Variable messages_;
  Variable beliefs_;
  Variable change_;
  Variable sweeps_;
  Variable quiet_;
  Variable log_z_;
  Variable active_;
  std::optional<Incumbent> best_;
};

class BeliefPropagation final : public Inference {
 public:
  BeliefPropagation(const Factors& factors, const Settings& settings,
                    const std::shared_ptr<const Border>& border)
      : setup_(factors, settings, border), settings_(settings) {}

  Method method() const override { return Method::bp; }
  double size() const override {
    return setup_.structure->message_size + 3.0 * setup_.structure->belief_size;
  }

  NamedTensors append(Script& script, const Cases& cases) const override {
    const graph::Label label(script.graph(), "belief propagation");
    return Propagation(script, setup_, settings_, cases).append();
  }

 private:
  Setup setup_;
  Settings settings_;
};

}  // namespace

std::unique_ptr<Inference> set_up_propagation(const Factors& factors, const Settings& settings,
                                              const std::shared_ptr<const Border>& border) {
  return std::make_unique<BeliefPropagation>(factors, settings, border);
}

}  // namespace plait::bp
