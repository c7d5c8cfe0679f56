// The attempts on one right-hand side. An iteration is watched, and left if another way comes to look
// cheaper.
#include <fmt/format.h>

#include "base/fail.hpp"
#include "runtime/resident.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/solvers/candidates.hpp"

namespace plait::sparse {

class Candidates::Search {
 public:
  Search(Candidates& owner, const Array& b, const Array& x0, std::int64_t columns,
         const Solver::Progress& progress)
      : owner_(&owner),
        b_(&b),
        x0_(&x0),
        columns_(columns),
        progress_(&progress),
        rtol_(owner.settings_.tolerance_for(b, share_of(owner.matrix()))) {}

  Solution run() {
    Candidate first = owner_->choose(columns_);
    if (!first.solver) first = owner_->prepared(first.recipe.is_like(*owner_->recipe_at(0)) ? 0 : 1);
    bool is_over = attempt_with(first) || owner_->how_.method != Method::automatic;
    for (std::size_t index = 0; !is_over;) {
      const std::optional<Recipe> recipe = owner_->recipe_at(index);
      if (!recipe) break;
      const IterativeCosts& costs = recipe->costs;
      if (may_factorize() && !(index == 0 && recipe->is_like(first.recipe)) &&
          owner_->favours_direct(columns_, costs.total(static_cast<double>(columns_)))) {
        is_over = attempt_with(owner_->direct());
        continue;
      }
      const Candidate next = owner_->prepared(index++, has_tried_direct());
      if (next.solver.value_or(nullptr) != nullptr && std::ranges::count(finished_, *next.solver) == 0)
        is_over = attempt_with(next);
    }
    if (best_.status != Status::converged && has_seen_singular()) best_.status = Status::singular;
    best_.attempts = std::move(attempts_);
    return std::move(best_);
  }

 private:
  /// Ends an iteration from its callback.
  struct Abandonment {
    enum class Rival : std::uint8_t { refreshed, next, direct } rival;
  };
  using Rival = Abandonment::Rival;

  bool has_tried_direct() const {
    return std::ranges::count(attempts_, Method::direct, &Attempt::method) > 0;
  }
  bool has_seen_singular() const {
    return std::ranges::count(attempts_, Status::singular, &Attempt::status) > 0;
  }
  bool may_factorize() const { return weighs_costs(owner_->matrix(), owner_->how_) && !has_tried_direct(); }
  double cycles_of(const IterativeCosts& costs, double iterations) const {
    return static_cast<double>(columns_) * iterations * costs.iteration;
  }

  template <class Use>
  auto with_ledger(const Use& use) const {
    const std::scoped_lock lock(owner_->choosing_);
    return use(owner_->ledger_);
  }

  /// Abandons the iteration if a new preconditioner, or else a factorisation, is now likely to be quicker.
  void review(const Recipe& recipe, const Forecast& forecast, const Ledger& ledger) const {
    const IterativeCosts& costs = recipe.costs;
    const std::optional<double> total = forecast.total(costs.iterations);
    if (!total) return;
    const double iterations = *total;
    if (ledger.is_stale && owner_->chooses_preconditioner()) {
      const double saving =
          cycles_of(costs, iterations - ledger.fresh_iterations.value_or(costs.iterations)) +
          (ledger.extra_iterations - static_cast<double>(forecast.iterations())) * costs.iteration;
      if (saving > costs.set_up()) throw Abandonment{Rival::refreshed};
    }
    if (forecast.iterations() < kProbeIterations) return;
    if (may_factorize() && owner_->favours_direct(columns_, cycles_of(costs, iterations)))
      throw Abandonment{Rival::direct};
    if (recipe.is_trial && owner_->favours_next(columns_, cycles_of(costs, iterations)))
      throw Abandonment{Rival::next};
  }

  /// Returns whether there is no point in going on.
  bool attempt_with(const Candidate& candidate) {
    const auto& [recipe, solver] = candidate;
    runtime::AddressSpace* const space = recipe.method == Method::direct ? nullptr : runtime::space_of(*b_);
    const Array b = runtime::moved_to(space, *b_);
    const Array x0 = runtime::moved_to(space, *x0_);
    const Array x = runtime::uninitialized_in(space, x0.dtype(), x0.shape());
    const Ledger ledger = owner_->ledger();
    Forecast forecast(rtol_);
    const Solver::Progress watch = [&](std::int64_t iteration, double error) {
      if (*progress_) (*progress_)(iteration, error);
      forecast.note(iteration, error);
      review(candidate.recipe, forecast, ledger);
    };
    // Ranks would differ in their costs, and so in their decisions.
    const bool is_watched = recipe.costs.iteration > 0 && owner_->factorization_ != nullptr;
    const auto charge = [&, &costs = recipe.costs](std::int64_t iterations) {
      with_ledger([&](Ledger& own) { own.cycles += static_cast<double>(iterations) * costs.iteration; });
    };
    try {
      attempts_.push_back((*solver)->solve(b, x0, x, is_watched ? watch : *progress_));
    } catch (const Abandonment& abandonment) {
      charge(forecast.iterations());
      attempts_.push_back(
          {recipe.method, recipe.precond, Status::max_iter, forecast.iterations(), forecast.history().back(),
           forecast.history(),
           fmt::format("left for {}, which seemed quicker",
                       abandonment.rival == Rival::direct ? "a factorisation" : "a new preconditioner")});
      if (abandonment.rival == Rival::direct) return attempt_with(owner_->direct());
      if (abandonment.rival == Rival::next) {
        finished_.push_back(*solver);
        return attempt_with(owner_->prepared(1));
      }
      const Candidate renewed{recipe, (*solver)->updated(owner_->a_, ledger.renewal())};
      with_ledger([&](Ledger& own) {
        own.note_new_preconditioner(ledger.renewal());
        own.cycles += renewed.recipe.costs.set_up();
        owner_->favourite_ = renewed;
      });
      return attempt_with(renewed);
    }
    charge(attempts_.back().iterations);
    finished_.push_back(*solver);
    return judge(candidate, attempts_.back(), x);
  }

  bool judge(const Candidate& candidate, Attempt& attempt, const Array& x) {
    const ScaledMatrix& a = owner_->a_;
    const bool is_direct = candidate.recipe.method == Method::direct;
    // A singular system lets x grow until its residual passes for rounding.
    if (attempt.status == Status::converged && attempt.residual > rtol_ && has_seen_singular() &&
        a.matrix.m() == a.matrix.n())
      attempt.status = Status::singular;
    if (attempt.status == Status::converged) {
      best_ = {attempt, x, {}};
      with_ledger([&](Ledger& own) {
        if (owner_->favourite_ && owner_->favourite_->solver != candidate.solver)
          own.note_new_preconditioner();
        if (!is_direct) own.note_solve(static_cast<double>(attempt.iterations));
        own.has_direct_failed = !is_direct && (own.has_direct_failed || has_tried_direct());
        owner_->favourite_ = candidate;
      });
      return true;
    }
    // The host's residual costs as much as several iterations.
    const bool needs_residual = a.scaling || attempt.status == Status::breakdown;
    const std::optional<Residual> residual =
        needs_residual ? std::optional(residual_of(a, runtime::on_host(*b_), runtime::on_host(x)))
                       : std::nullopt;
    const double scaled = residual ? residual->scaled : attempt.residual;
    const bool is_out_of_reach =
        attempt.status == Status::breakdown && is_rounding_error(a, attempt.method, *residual, rtol_);
    if (is_out_of_reach) {
      attempt.note = fmt::format("rounding x to {} allows no better", x.dtype());
    } else if (a.scaling) {
      attempt.note += fmt::format("{}once equilibrated, the residual is {:.1e}",
                                  attempt.note.empty() ? "" : "; ", scaled);
    }
    if (best_.x.data() == nullptr || scaled < least_ || std::isnan(least_)) {
      best_ = {attempt, x, {}};
      least_ = scaled;
    }
    return is_out_of_reach;
  }

  Candidates* owner_;
  const Array* b_;
  const Array* x0_;
  std::int64_t columns_;
  const Solver::Progress* progress_;
  double rtol_;
  std::vector<Attempt> attempts_;
  std::vector<std::shared_ptr<const Prepared>> finished_;
  Solution best_;
  double least_ = 0;  // of the scaled residuals so far
};

Solution Candidates::solve(const Array& b, const Array& x0, std::int64_t columns,
                           const Solver::Progress& progress) {
  return Search(*this, b, x0, columns, progress).run();
}

}  // namespace plait::sparse
