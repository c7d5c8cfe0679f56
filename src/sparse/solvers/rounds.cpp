// A method's own residual drifts from the true one, so a solve is a series of rounds: compute the true
// residual, and if it is too large, solve for a correction. That one loop brings the first guess, GMRES's
// restarts, recovery from a breakdown, and the verdict. Each round's right-hand side is scaled to norm 1, so
// the size of b overflows nothing.
#include "sparse/solvers/rounds.hpp"

#include "graph/front_end.hpp"
#include "sparse/solvers/strategy.hpp"

namespace plait::sparse {
namespace {

/// A solve ends after this many rounds in a row that gain less than 0.1% on the best so far.
constexpr int kPatience = 3;
constexpr double kLeastGain = 0.999;
/// A later round asks for at least this reduction, since a few iterations of most methods need not reduce
/// anything.
constexpr double kLeastReduction = 0.1;
/// Beyond this one, a preconditioner that works in float32 would underflow.
constexpr double kMostReduction = 1e-20;
/// LSQR stops this many epsilons short of where it would begin to fit its own rounding errors.
constexpr double kFitRounding = 4;

Value run_method(Method method, const System& system, const Value& b, Round& round) {
  switch (method) {
    case Method::cg: return cg(system, b, round);
    case Method::minres: return minres(system, b, round);
    case Method::bicgstab: return bicgstab(system, b, round);
    case Method::lsqr: return lsqr(system, b, round);
    case Method::direct: return apply_inverse(system, b, round);
    default: return gmres(system, b, round);
  }
}

/// Has a method reduce the residual in a weighted norm, in which `b` is 1.
Value run_weighted(Method method, System system, const Value& b, const Value& weights, Round& round) {
  if (needs_definite(method)) {
    system.weights = weights;
    return run_method(method, system, b, round);
  }
  Script& script = b.script();
  system.matrix = Map(script, [&, matrix = system.matrix](const Value& x) { return weights * matrix(x); });
  if (method == Method::lsqr) {
    system.transposed =
        Map(script, [&, transposed = system.transposed](const Value& y) { return transposed(weights * y); });
  } else {
    system.preconditioner =
        Map(script, [&, inverse = system.preconditioner](const Value& r) { return inverse(r / weights); });
  }
  return run_method(method, system, weights * b, round);
}

class Rounds final : Round {
 public:
  Rounds(Method method, const System& system, const Value& b, Goal goal, std::string history_stream)
      : script_(&b.script()),
        method_(method),
        system_(system),
        goal_(std::move(goal)),
        stream_(std::move(history_stream)),
        b_(b),
        b_norm_(b),
        iterations_(goal_.max_iter.number(0)),
        stalls_(iterations_),
        is_singular_(b.number(1) < b.number(0)),
        is_in_doubt_(is_singular_),
        is_settled_(!is_singular_),
        residual_(b.number(0)),
        error_(b.number(1)),
        best_(b.number(HUGE_VAL)),
        target_(b.number(1)),
        estimate_(target_) {
    if (system.is_rectangular) normal_norm_.emplace(system.transposed(b / b_norm_.largest));
    if (goal_.scales)
      criterion_.emplace(*goal_.scales, b, goal_.rtol, system.unknowns.value_or(b.tensor().size()));
  }

  Outcome append(const Value& x0) {
    const Value guess = where(needs_nothing(), b_.number(0), system_.projection(x0));
    Variable x(criterion_ ? criterion_->with_fixed_values(guess, system_.matrix) : guess);
    if (criterion_) is_settled_ = needs_nothing() | !criterion_->is_stiff();
    if (system_.is_rectangular) prepare_fit(x0);

    std::optional<Value> r;
    std::optional<Value> goes_on;
    const Program judgement = script_->record([&] {
      r = b_ - system_.matrix(x);
      goes_on = judge(x, *r);
    });
    repeat_while(script_->program(), judgement, goes_on->tensor(), script_->record([&] { correct(x, *r); }));
    return {{x.tensor(), status().tensor(), iterations_.tensor(), residual_.tensor()}, is_in_doubt_.tensor()};
  }

 private:
  /// Scaling a tall matrix's columns changes no fit, nor does scaling a wide one's rows if its rank is full.
  void prepare_fit(const Value& x0) {
    is_settled_ = needs_nothing();
    if (b_.tensor().size() < x0.tensor().size()) {
      weights_ = Variable(row_scales_of(system_.matrix, x0));
    } else if (system_.preconditioner.is_identity()) {
      system_.preconditioner = Map(
          *script_, [scales = row_scales_of(system_.transposed, b_)](const Value& x) { return scales * x; });
    }
  }

  /// If b is zero, or for least squares A'b is, then so is the answer.
  Value needs_nothing() const {
    const Value is_trivial = b_norm_.largest <= b_.number(0);
    return normal_norm_ ? is_trivial | (normal_norm_->largest <= b_.number(0)) : is_trivial;
  }

  /// Returns whether another round is called for.
  Value judge(const Value& x, const Value& r) {
    const Value zero = r.number(0);
    r_norm_.emplace(r);
    residual_ = where(b_norm_.largest <= zero, zero, *r_norm_ / b_norm_);
    error_ = residual_;
    if (criterion_) {
      verdict_ = criterion_->judge(x, r);
      error_ = where(needs_nothing(), zero, verdict_->error);
      best_ = where(verdict_->is_reweighted, r.number(HUGE_VAL), best_);
      is_in_doubt_ = verdict_->is_in_doubt;
      weights_ = system_.field.is_complex ? greater_parts(verdict_->weights) : verdict_->weights;
      // Uneven weights spoil LSQR's conditioning, so it has them only in the last round of a stiff system.
      if (method_ == Method::lsqr)
        weights_ = where(error_ <= goal_.rtol, *weights_, criterion_->scales().rows);
    } else if (normal_norm_) {
      error_ = where(needs_nothing(), zero, Norm(system_.transposed(r / b_norm_.largest)) / *normal_norm_);
      is_settled_ = is_settled_ | (residual_ <= zero);
      // A wide system that has no exact solution is fitted as it was given.
      if (weights_) weights_->assign(where(is_settled_ & (goal_.rtol < error_), r.number(1), *weights_));
      weighted_residual_ = weights_ ? Norm(*weights_ * r) / Norm(*weights_ * b_) : Value(residual_);
    }
    if (weights_) r_norm_.emplace(*weights_ * r);
    report(error_);

    // A gain counts in the norm that the method reduces, since GMRES may lose in any other for many rounds.
    const Value progress = criterion_ ? r_norm_->value() : Value(error_);
    const Value gains = progress < best_ * r.number(kLeastGain);
    stalls_ = where(gains, stalls_.number(0), stalls_ + stalls_.number(1));
    best_ = where(gains, progress, best_);
    return ((goal_.rtol < error_) | !is_settled_) & has_iterations_left() &
           (stalls_ < stalls_.number(kPatience));
  }

  /// Solves for `r`, whose weighted norm is `size`. Zero if that gives numbers that are not finite.
  Value correction_for(const Value& r, const Norm& size) {
    const Value b = r / size.largest / size.rest;
    const Value unit = system_.projection(weights_ ? run_weighted(method_, system_, b, *weights_, *this)
                                                   : run_method(method_, system_, b, *this));
    return where(is_finite(peak(unit) * size.rest * size.largest), unit * size.rest * size.largest,
                 r.number(0));
  }

  void correct(Variable& x, const Value& r) {
    const Value is_met = error_ <= goal_.rtol;
    // GMRES gains in every iteration, and so needs no least reduction.
    const Value is_later = method_ == Method::gmres ? is_met : is_met | is_nonzero(iterations_);
    target_ = min(goal_.rtol / error_, where(is_later, r.number(kLeastReduction), r.number(1)));
    if (!criterion_) {
      target_ = max(target_, r.number(kMostReduction));
      x = x + correction_for(r, *r_norm_);
      return;
    }
    // Past epsilon, the method's own residual no longer says anything of the true one.
    target_ = max(target_, epsilon_for(r));
    // Once a stiff system is met, one last round finds out how far rounding errors would move x.
    const Value load = where(is_met, verdict_->rounding_errors, verdict_->excess);
    const Value correction = correction_for(load, Norm(*weights_ * load));
    is_settled_ = where(is_met, criterion_->is_stable(x, correction) & (estimate_ <= target_), is_settled_);
    stalls_ = where(is_met, stalls_.number(kPatience), stalls_);  // which ends the solve
    x = x + where(is_met, r.number(0), correction);
  }

  void iterate(const std::function<Outlook()>& iteration) override {
    std::optional<Value> goes_on;
    const Program body = script_->record([&] {
      const auto [estimate, can_go_on] = iteration();
      iterations_ = iterations_ + iterations_.number(1);
      if (criterion_) estimate_ = estimate;
      const Value wants_more =
          system_.is_rectangular ? (target_ < estimate) | !is_settled_ : target_ < estimate;
      goes_on = wants_more & has_iterations_left() & can_go_on;
      report(estimate * error_);  // last, so that the scalars before it are one kernel on a GPU
    });
    repeat_while(script_->program(), body, goes_on->tensor(), Program());
  }

  // The error of a fit grows with the square of the condition number, so a small A'r does not settle it.
  void note_fit(const Value& residual, const Value& backward_error) override {
    const Value rounding = residual.number(kFitRounding) * epsilon_for(residual);
    is_settled_ =
        min(residual * *weighted_residual_, backward_error) <= max(goal_.rtol * goal_.rtol, rounding);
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
    const Value is_met = (error_ <= goal_.rtol) & is_settled_;
    // A small residual vouches for a square system's x, but not for a fit that rounding can move.
    return where(system_.is_rectangular ? is_met & !is_singular_ : is_met, code(Status::converged),
                 where(is_singular_, code(Status::singular), failure));
  }

  Script* script_;
  Method method_;
  System system_;
  Goal goal_;
  std::string stream_;
  Value b_;
  Norm b_norm_;
  std::optional<Norm> normal_norm_;  // of A'b, for least squares
  std::optional<Criterion> criterion_;
  // What the last judgement left for the correction.
  std::optional<Criterion::Verdict> verdict_;
  std::optional<Value> weights_;
  std::optional<Norm> r_norm_;              // under the weights
  std::optional<Value> weighted_residual_;  // of a fit, over the same norm of b
  Variable iterations_;
  Variable stalls_;
  Variable is_singular_;
  Variable is_in_doubt_;
  // False while a small error does not yet vouch for x: a fit's backward error is still large, or a stiff
  // system's x has not been shown to be stable.
  Variable is_settled_;
  Variable residual_;  // |b - Ax| / |b|
  Variable error_;     // what is held against the tolerance
  Variable best_;
  Variable target_;  // for the estimate, in this round
  Variable estimate_;
};

}  // namespace

Outcome append_rounds(Method method, const System& system, const Value& b, const Value& x0, const Goal& goal,
                      const std::string& history_stream) {
  const graph::Label label(b.script().graph(), std::string(to_string(method)));
  return Rounds(method, system, b, goal, history_stream).append(x0);
}

}  // namespace plait::sparse
