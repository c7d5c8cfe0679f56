// Belief propagation as a graph program. Each case of a batch stops on its own.
#include "base/element.hpp"
#include "bp/decoding_order.hpp"
#include "bp/inference.hpp"
#include "bp/message_layout.hpp"
#include "graph/front_end.hpp"
#include "ops/messages.hpp"

namespace plait::bp {
namespace {

using ops::Domain;
using ops::MessageGraph;

constexpr double kInfinity = -kImpossible;

/// Messages that arrive together can cancel, and leave a belief as it was for one sweep, but not for two.
constexpr int kQuietSweeps = 2;

bool can_be_odds(const MessageGraph& graph, const Settings& settings) {
  const auto is_binary = [](const MessageGraph::VariableBlock& block) { return block.states == 2; };
  const auto is_pair_in_range =
      [range = ops::OddsRange(graph, settings.dtype)](const MessageGraph::Group& group) {
        return MessageGraph::is_binary_pair(group) && group.span <= range.span;
      };
  return settings.task != Task::map && settings.damping == 0 &&
         std::ranges::all_of(graph.blocks, is_binary) && std::ranges::all_of(graph.groups, is_pair_in_range);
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

/// The variables of one propagation, and the statements that work on them.
class Propagation {
 public:
  Propagation(Graph& graph, const Setup& setup, const Settings& settings, Cases cases)
      : graph_(&graph),
        structure_(setup.structure),
        border_(setup.border_exchange ? &*setup.border_exchange : nullptr),
        decoding_order_(&setup.decoding_order),
        suits_odds_(setup.suits_odds),
        settings_(settings),
        cases_(std::move(cases)),
        messages_(graph.variable(settings.dtype, {cases_.count(), structure_->message_size}, "messages")),
        beliefs_(graph.variable(settings.dtype, {cases_.count(), structure_->belief_size}, "beliefs")),
        change_(graph.variable(DType::float64, {cases_.count()}, "change")),
        sweeps_(graph.variable(DType::float64, {cases_.count()}, "sweeps")),
        quiet_(graph.variable(DType::float64, {cases_.count()}, "quiet sweeps")),
        log_z_(graph.variable(DType::float64, {cases_.count()}, "log Z")),
        active_(graph.variable(DType::boolean, {cases_.count()}, "active")) {
    for (const Tensor& variable : {messages_, beliefs_, change_, sweeps_, quiet_, log_z_, active_})
      graph.map_linearly(variable);
  }

  NamedTensors append_to(Program& program) const {
    const Tensor unaries = apply<ops::PackUnaries>(program, {cases_.unaries}, structure_)[0];
    start(program);
    if (suits_odds_) sweep_as_odds(program, unaries);
    sweep(program, unaries, Domain::logs, filled(DType::boolean, 1));
    return answers(program, unaries);
  }

 private:
  Tensor filled(DType dtype, double value) const {
    return graph_->constant(to_array(dtype, {cases_.count()}, std::vector(cases_.count(), value)));
  }

  Tensor largest(Program& program, const Tensor& values) const {
    if (cases_.count() == 1) return values;
    return reduce(program, Reduction::max, graph::as_type(program, values, DType::float64), {0}, true);
  }

  Tensor over_ranks(Program& program, Combine combine, const Tensor& own) const {
    return border_ != nullptr ? cases_.exchanges->all_reduce(*graph_, program, combine, {own})[0] : own;
  }

  Tensor on_all_ranks(Program& program, const Tensor& holds) const {
    if (border_ == nullptr) return holds;
    return logical_not(program, over_ranks(program, Combine::max, logical_not(program, holds)));
  }

  /// A warm start keeps only finite messages, since the evidence that ruled a state out may have changed.
  /// Afterwards `active_` marks the cases whose messages are within the range of odds.
  void start(Program& program) const {
    Program warm;
    const Tensor is_kept =
        logical_and(warm, cases_.warm.reshape({-1, 1}), less(warm, abs(warm, messages_), kInfinity));
    copy(warm, where(warm, is_kept, messages_, 0), messages_);
    if (suits_odds_) copy(warm, is_within_odds(warm, messages_), active_);
    Program cold;
    copy(cold, graph_->constant(Array::zeros(settings_.dtype, {})).broadcast_to(messages_.shape()),
         messages_);
    copy(cold, filled(DType::boolean, 1), active_);
    if_else(program, largest(program, cases_.warm), warm, cold);
    copy(program, filled(DType::float64, 0), sweeps_);
    copy(program, filled(DType::float64, 0), quiet_);
    copy(program, filled(DType::float64, kImpossible), log_z_);
  }

  Tensor is_within_odds(Program& program, const Tensor& logs) const {
    if (logs.size() == 0) return filled(DType::boolean, 1);
    const double most = ops::OddsRange(*structure_, settings_.dtype).message;
    return logical_and(program, less(program, reduce(program, Reduction::max, logs, {1}), most),
                       less(program, -most, reduce(program, Reduction::min, logs, {1})));
  }

  /// Odds are several times as quick as logarithms. A case goes on in logarithms if it leaves their range.
  void sweep_as_odds(Program& program, const Tensor& unaries) const {
    const Tensor chosen =
        on_all_ranks(program, logical_and(program, is_within_odds(program, unaries), active_));
    Program as_odds;
    copy(as_odds, apply<ops::ChangeDomain>(as_odds, {messages_, chosen}, Domain::odds)[0], messages_);
    sweep(as_odds, apply<ops::ChangeDomain>(as_odds, {unaries, chosen}, Domain::odds)[0], Domain::odds,
          chosen);
    copy(as_odds, apply<ops::ChangeDomain>(as_odds, {messages_, chosen}, Domain::logs)[0], messages_);
    if_else(program, largest(program, chosen), as_odds);
  }

  void update_beliefs(Program& program, const Tensor& unaries, Domain domain, const Tensor& active,
                      bool measures) const {
    const auto update = [&](const std::shared_ptr<const MessageGraph>& variables) {
      const std::vector<Tensor> updated = apply<ops::UpdateBeliefs>(
          program, {unaries, messages_, beliefs_, change_, active}, variables, domain, measures);
      copy(program, updated[0], beliefs_);
      return updated[1];
    };
    if (border_ == nullptr) return copy(program, update(structure_), change_);

    Tensor change = filled(DType::float64, 0);
    const auto update_some = [&](const std::shared_ptr<const MessageGraph>& variables) {
      if (!variables->blocks.empty()) change = maximum(program, change, update(variables));
    };
    border_->exchange(*cases_.exchanges, *graph_, program,
                      border_->outgoing_messages(*graph_, program, unaries, messages_, domain), messages_,
                      [&] { update_some(border_->interior()); });
    update_some(border_->shared());
    copy(program, over_ranks(program, Combine::max, change), change_);
  }

  /// Sets `active_` to those of the `candidates` that need another sweep.
  void update_active(Program& program, const Tensor& candidates) const {
    const auto most =
        static_cast<double>(settings_.iterations.value_or(settings_.max_iter.value_or(kDefaultMaxIter)));
    Tensor goes_on = logical_and(program, less(program, change_, kInfinity), less(program, sweeps_, most));
    if (!settings_.iterations) goes_on = logical_and(program, goes_on, less(program, quiet_, kQuietSweeps));
    copy(program, logical_and(program, candidates, goes_on), active_);
  }

  Tensor bethe_log_z(Program& program, const Tensor& wanted) const {
    return over_ranks(
        program, Combine::sum,
        apply<ops::BetheLogZ>(program, {cases_.unaries, messages_, beliefs_, wanted}, structure_)[0]);
  }

  /// Whether the change in the last sweep is within the tolerance.
  Tensor is_quiet(Program& program) const {
    // A damped sweep goes only this share of the way.
    const double tol = settings_.tol * (1 - settings_.damping);
    Tensor beliefs_rest = less_equal(program, change_, tol);
    if (settings_.task != Task::pr || settings_.damping == 0) return beliefs_rest;

    // Beliefs near 0 or 1 can look settled while the damped messages, and so Bethe's estimate, still move.
    const Tensor wanted = logical_and(program, beliefs_rest, active_);
    const Tensor log_z = bethe_log_z(program, wanted);
    const Tensor moved = abs(program, sub(program, log_z, log_z_));
    copy(program, log_z, log_z_);
    return less_equal(program, div(program, moved, add(program, abs(program, log_z), 1)), tol);
  }

  void sweep(Program& program, const Tensor& unaries, Domain domain, const Tensor& chosen) const {
    update_beliefs(program, unaries, domain, chosen, false);
    update_active(program, chosen);

    Program body;
    copy(body,
         apply<ops::SendMessages>(body, {messages_, beliefs_, active_}, structure_,
                                  semiring_of(settings_.task), domain, settings_.damping)[0],
         messages_);
    update_beliefs(body, unaries, domain, active_, !settings_.iterations);
    copy(body, where(body, active_, add(body, sweeps_, 1), sweeps_), sweeps_);
    if (!settings_.iterations) {
      const Tensor streak = where(body, is_quiet(body), add(body, quiet_, 1), 0);
      copy(body, where(body, active_, streak, quiet_), quiet_);
    }
    if (!cases_.progress.empty())
      send(body, concat({largest(body, sweeps_), largest(body, change_)}, 0), cases_.progress);
    update_active(body, active_);

    Program condition;
    const Tensor any_is_active = largest(condition, active_);
    repeat_while(program, condition, any_is_active, body);
  }

  /// Returns the assignment and its score. Across ranks, a component that has been decoded sends its chosen
  /// states in place of its messages, so that later components break ties consistently with it. Decoding it
  /// again in a later round gives the same states.
  std::vector<Tensor> decode(Program& program, const Tensor& unaries, const Tensor& wanted) const {
    const auto decode_own = [&](Program& into) {
      return apply<ops::DecodeAssignment>(into, {cases_.unaries, messages_, beliefs_, wanted}, structure_);
    };
    if (border_ == nullptr) return decode_own(program);

    const auto choices_of = [&](Program& into, const Tensor& assignment) {
      return border_->outgoing_states(*graph_, into, assignment, settings_.dtype);
    };
    const auto send_across = [&](Program& into, const Tensor& outgoing) {
      border_->exchange(*cases_.exchanges, *graph_, into, outgoing, messages_);
    };
    const Tensor undecided = border_->outgoing_messages(*graph_, program, unaries, messages_, Domain::logs);
    send_across(program, undecided);

    const Tensor now = graph_->variable(DType::int64, {}, "round");
    graph_->map_linearly(now);
    copy(program, graph_->constant(Array::zeros(DType::int64, {})), now);
    Program round;
    const Tensor is_decided = less_equal(round, border_->by_row(*graph_, decoding_order_->rounds), now);
    send_across(round, where(round, is_decided, choices_of(round, decode_own(round)[0]), undecided));
    copy(round, add(round, now, 1), now);
    repeat(program, decoding_order_->round_count - 1, round);

    const std::vector<Tensor> decoded = decode_own(program);
    const Tensor choices = choices_of(program, decoded[0]);
    send_across(program, choices);
    // A rank departs from an earlier choice only if that has left it no possible state.
    const Tensor score =
        where(program, border_->agrees(*graph_, program, choices, messages_), decoded[1], kImpossible);
    return {decoded[0], over_ranks(program, Combine::sum, score)};
  }

  NamedTensors answers(Program& program, const Tensor& unaries) const {
    const auto code = [&](Status status) { return status_code(*graph_, status); };
    const Tensor is_possible =
        on_all_ranks(program, less(program, change_, structure_->constant > kImpossible ? kInfinity : 0));
    NamedTensors results = {{"iterations", cast(program, sweeps_, DType::int64)}};
    Tensor stopped = code(settings_.iterations ? Status::done : Status::converged);
    if (settings_.task == Task::mar) {
      results["marginals"] = apply<ops::Marginals>(program, {beliefs_, is_possible}, structure_)[0];
    } else if (settings_.task == Task::pr) {
      results["log10_z"] = to_log10(program, bethe_log_z(program, is_possible));
    } else {
      const std::vector<Tensor> decoded = decode(program, unaries, is_possible);
      results["assignment"] = decoded[0];
      results["log10_score"] = to_log10(program, decoded[1]);
      stopped = where(program, less(program, kImpossible, decoded[1]), stopped, code(Status::infeasible));
    }
    if (!settings_.iterations)
      stopped = where(program, less(program, quiet_, kQuietSweeps), code(Status::max_iter), stopped);
    results["status"] = where(program, is_possible, stopped, code(Status::contradiction));
    return results;
  }

  Graph* graph_;
  std::shared_ptr<const MessageGraph> structure_;
  const BorderExchange* border_;
  const DecodingOrder* decoding_order_;
  bool suits_odds_;
  Settings settings_;
  Cases cases_;
  Tensor messages_;
  Tensor beliefs_;
  Tensor change_;
  Tensor sweeps_;
  Tensor quiet_;
  Tensor log_z_;
  Tensor active_;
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

  NamedTensors append(Graph& graph, Program& program, const Cases& cases) const override {
    const graph::Label label(graph, "belief propagation");
    return Propagation(graph, setup_, settings_, cases).append_to(program);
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
