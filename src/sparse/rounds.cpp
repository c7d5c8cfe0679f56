// A method's own residual drifts from the true one, so a solve is a series of rounds: compute the true
// residual, and if it is too large, solve for a correction. That one loop brings the first guess, GMRES's
// restarts, recovery from a breakdown, and the verdict. Each round's right-hand side is scaled to norm 1, so
// the size of b overflows nothing.
#include "sparse/rounds.hpp"

#include "graph/front_end.hpp"

namespace plait::sparse {
namespace {

/// A solve ends after this many rounds in a row that gain less than 0.1% on the best so far.
constexpr int kPatience = 3;
constexpr double kLeastGain = 0.999;
/// A later round asks for at least this reduction, since a few iterations of most methods need not reduce
/// anything.
constexpr double kLeastReduction = 0.1;

/// A norm, as two factors that are both in range.
struct Norm {
  explicit Norm(const Value& vector)
      : largest(peak(vector)), rest(norm(vector / where(is_nonzero(largest), largest, vector.number(1)))) {}

  Value operator/(const Norm& other) const { return largest / other.largest * (rest / other.rest); }

  Value largest;
  Value rest;
};

Value run_method(Method method, const System& system, const Value& b, Round& round) {
  switch (method) {
    case Method::cg: return cg(system, b, round);
    case Method::minres: return minres(system, b, round);
    case Method::bicgstab: return bicgstab(system, b, round);
    case Method::lsqr: return lsqr(system, b, round);
    default: return gmres(system, b, round);
  }
}

class Rounds final : Round {
 public:
  Rounds(const System& system, const Value& b, Goal goal, std::string history_stream)
      : script_(&b.script()),
        system_(&system),
        goal_(std::move(goal)),
        stream_(std::move(history_stream)),
        iterations_(goal_.max_iter.number(0)),
        is_singular_(b.number(1) < b.number(0)),
        error_(b.number(1)),
        target_(b.number(1)) {}

  SolutionTensors append(Method method, const Value& b, const Value& x0) {
    const Value zero = b.number(0);
    const Norm b_norm(b);
    std::optional<Norm> normal_norm;
    if (system_->is_rectangular) normal_norm.emplace(system_->transposed(b / b_norm.largest));
    // If b is zero, or for least squares A'b is, then so is the answer.
    const Value is_trivial = b_norm.largest <= zero;
    const Value needs_nothing =
        normal_norm ? where(is_trivial, is_trivial, normal_norm->largest <= zero) : is_trivial;

    Variable x(where(needs_nothing, zero, x0));
    Variable residual(zero);
    Variable best(b.number(HUGE_VAL));
    Variable stalls(iterations_.number(0));
    std::optional<Value> r;
    std::optional<Norm> r_norm;
    std::optional<Value> goes_on;
    const Program judge = script_->record([&] {
      r = b - system_->matrix(x);
      r_norm.emplace(*r);
      residual = where(is_trivial, zero, *r_norm / b_norm);
      error_ = normal_norm
                   ? where(needs_nothing, zero, Norm(system_->transposed(*r / b_norm.largest)) / *normal_norm)
                   : residual;
      report(error_);
      const Value gains = error_ < best * b.number(kLeastGain);
      stalls = where(gains, stalls.number(0), stalls + stalls.number(1));
      best = where(gains, error_, best);
      goes_on = (goal_.rtol < error_) & has_iterations_left() & (stalls < stalls.number(kPatience));
    });
    const Program correct = script_->record([&] {
      const Value is_exact = iterations_ < iterations_.number(method == Method::gmres ? HUGE_VAL : 1);
      target_ = min(goal_.rtol / error_, where(is_exact, b.number(1), b.number(kLeastReduction)));
      const Value correction = run_method(method, *system_, *r / r_norm->largest / r_norm->rest, *this);
      const Value is_usable = is_finite(peak(correction) * r_norm->rest * r_norm->largest);
      const Program apply = script_->record([&] { x = x + correction * r_norm->rest * r_norm->largest; });
      if_else(script_->program(), is_usable.tensor(), apply);
    });
    repeat_while(script_->program(), judge, goes_on->tensor(), correct);
    return {x.tensor(), status().tensor(), iterations_.tensor(), residual.tensor()};
  }

 private:
  void iterate(const std::function<Outlook()>& iteration) override {
    std::optional<Value> goes_on;
    const Program body = script_->record([&] {
      const auto [estimate, can_go_on] = iteration();
      iterations_ = iterations_ + iterations_.number(1);
      goes_on = (target_ < estimate) & has_iterations_left() & can_go_on;
      report(estimate * error_);  // last, so that the scalars before it are one kernel on a GPU
    });
    repeat_while(script_->program(), body, goes_on->tensor(), Program());
  }

  void suspect_singular(const Value& condition) override {
    is_singular_ = where(condition, condition, is_singular_);
  }

  Value has_iterations_left() const { return iterations_ < goal_.max_iter; }

  void report(const Value& error) const {
    if (stream_.empty()) return;
    const auto entry = [&](const Value& value) {
      return graph::as_type(script_->program(), value.tensor(), DType::float64).reshape({1});
    };
    const Tensor count = entry(iterations_);
    send(script_->program(), concat({count, entry(error)}, 0), stream_);
  }

  Value status() const {
    const auto code = [&](Status status) {
      return error_.with(
          script_->graph().constant(Array::from<std::int32_t>({}, {static_cast<std::int32_t>(status)})));
    };
    const Value failure = where(has_iterations_left(), code(Status::breakdown), code(Status::max_iter));
    return where(error_ <= goal_.rtol, code(Status::converged),
                 where(is_singular_, code(Status::singular), failure));
  }

  Script* script_;
  const System* system_;
  Goal goal_;
  std::string stream_;
  Variable iterations_;
  Variable is_singular_;
  Variable error_;   // what is held against the tolerance
  Variable target_;  // for the estimate, in this round
};

}  // namespace

SolutionTensors append_rounds(Method method, const System& system, const Value& b, const Value& x0,
                              const Goal& goal, const std::string& history_stream) {
  const graph::Label label(b.script().graph(), std::string(to_string(method)));
  return Rounds(system, b, goal, history_stream).append(method, b, x0);
}

}  // namespace plait::sparse
