#include "sparse/solvers/candidates.hpp"

#include "base/fail.hpp"
#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

/// A factorisation may cost this many times as much as iterating, since it is the surer and the more
/// accurate.
constexpr double kPreferenceForDirect = 1.1;
/// So many iterations show their rate, and are worth this share of a factorisation.
constexpr int kProbeIterations = 12;
constexpr double kProbeShare = 0.15;
/// A factorisation that takes fewer cycles is not worth a probe, since there is little to lose.
constexpr double kLeastProbedCycles = 1e9;

std::shared_ptr<Factorization> factorization_of(const ScaledMatrix& a, const Options& options) {
  if (a.matrix.m() != a.matrix.n() || share_of(a.matrix) != nullptr) return nullptr;
  return std::make_shared<Factorization>(a, std::make_shared<Factorizer>(a.matrix, options));
}

}  // namespace

/// The attempts on one right-hand side.
class Candidates::Search {
 public:
  Search(Candidates& owner, const Array& b, const Array& x0, std::int64_t columns,
         const Solver::Progress& progress)
      : owner_(&owner), b_(&b), x0_(&x0), columns_(columns), progress_(&progress) {}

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
    if (ledger.is_stale && owner_->how_.precond == Precond::automatic) {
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
    const Array x = Array::uninitialized(x0_->dtype(), x0_->shape());
    const Ledger ledger = owner_->ledger();
    Forecast forecast(owner_->settings_.rtol);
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
      attempts_.push_back((*solver)->solve(*b_, *x0_, x, is_watched ? watch : *progress_));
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
      const Candidate renewed{recipe, (*solver)->updated(owner_->a_, Solver::Refresh::rebuild)};
      with_ledger([&](Ledger& own) {
        own.note_new_preconditioner();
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
    if (attempt.status == Status::converged && attempt.residual > owner_->settings_.rtol &&
        has_seen_singular() && a.matrix.m() == a.matrix.n())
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
        needs_residual ? std::optional(residual_of(a, *b_, x)) : std::nullopt;
    const double scaled = residual ? residual->scaled : attempt.residual;
    const bool is_out_of_reach = attempt.status == Status::breakdown &&
                                 is_rounding_error(a, attempt.method, *residual, owner_->settings_.rtol);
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
  std::vector<Attempt> attempts_;
  std::vector<std::shared_ptr<const Prepared>> finished_;
  Solution best_;
  double least_ = 0;  // of the scaled residuals so far
};

Candidates::Candidates(ScaledMatrix a, const SolverOptions& how, Settings settings,
                       std::shared_ptr<Factorization> factorization, bool is_transposed)
    : a_(std::move(a)),
      how_(how),
      settings_(std::move(settings)),
      factorization_(std::move(factorization)),
      is_transposed_(is_transposed) {}

std::shared_ptr<Candidates> Candidates::make(const ScaledMatrix& a, const SolverOptions& how,
                                             const Settings& settings) {
  check(how);
  const auto made =
      std::make_shared<Candidates>(a, how, settings, factorization_of(a, settings.options), false);
  if (!weighs_costs(a.matrix, how)) made->favourite_ = made->first_affordable();
  made->factorize_if_chosen();
  return made;
}

std::shared_ptr<Candidates> Candidates::transposed(const ScaledMatrix& a) const {
  return std::make_shared<Candidates>(a, how_, settings_, factorization_, true);
}

std::shared_ptr<Candidates> Candidates::updated(const Matrix& matrix, Solver::Refresh precond) {
  const ScaledMatrix a(matrix, a_.scaling.get());
  const auto next = std::make_shared<Candidates>(
      a, how_, settings_,
      factorization_ ? std::make_shared<Factorization>(a, factorization_->factorizer()) : nullptr, false);
  std::optional<Candidate> last;
  {
    const std::scoped_lock lock(choosing_);
    last = favourite_;
    next->ledger_ = ledger_;
  }
  if (!last) return next;
  next->separator_ = separator_.load();
  Ledger& ledger = next->ledger_;
  ++ledger.value_sets;
  ledger.is_stale = true;
  const Recipe& recipe = last->recipe;
  if (recipe.method == Method::direct && factorization_) {
    next->favourite_ = next->direct();
    return next;
  }

  // The new values may call for another choice.
  const bool is_due = how_.precond == Precond::automatic &&
                      ledger.extra_iterations * recipe.costs.iteration > recipe.costs.set_up();
  if (precond == Solver::Refresh::rebuild || is_due) {
    precond = Solver::Refresh::rebuild;
    ledger.note_new_preconditioner();
    ledger.cycles += recipe.costs.preconditioner;
    const Recipe first = *next->recipe_at(0);
    const bool may_be_second = first.is_trial || first.budget.has_value();
    if (!first.is_like(recipe) && !(may_be_second && next->recipe_at(1)->is_like(recipe))) return next;
  }
  if (const std::shared_ptr<const Prepared> solver = (*last->solver)->updated(a, precond))
    next->favourite_ = {recipe, solver};
  return next;
}

void Candidates::factorize_if_chosen() {
  const std::scoped_lock lock(choosing_);
  if (factorization_ && favourite_ && favourite_->recipe.method == Method::direct)
    factorization_->for_solve(0);
}

bool Candidates::has_zero_pivot() const {
  if (!factorization_)
    fail("only a square matrix has pivots, and this one is {}x{}", matrix().m(), matrix().n());
  const std::shared_ptr<const Multifrontal> factors = factorization_->for_solve(0);
  return factors == nullptr || factors->zero_pivots > 0;
}

std::shared_ptr<const Direct> Candidates::direct_for(std::int64_t columns) {
  if (!factorization_ || max_iter_of(how_) == 0) return nullptr;
  const Candidate chosen = choose(columns);
  if (chosen.recipe.method != Method::direct) return nullptr;
  const std::scoped_lock lock(choosing_);
  favourite_ = chosen;
  return std::static_pointer_cast<const Direct>(*chosen.solver);
}

Solution Candidates::solve(const Array& b, const Array& x0, std::int64_t columns,
                           const Solver::Progress& progress) {
  return Search(*this, b, x0, columns, progress).run();
}

Candidates::Candidate Candidates::choose(std::int64_t columns) {
  std::optional<Candidate> chosen;
  std::optional<double> iterations;
  {
    const std::scoped_lock lock(choosing_);
    chosen = favourite_;
    iterations = ledger_.iterations;
  }
  if (!weighs_costs(matrix(), how_)) return chosen ? *chosen : first_affordable();
  if (chosen && chosen->recipe.method == Method::direct) return *chosen;
  // A small matrix is factorised before a method could be compiled, or even chosen.
  if (!chosen && favours_direct(columns, kLeastCompilation)) return direct();

  if (!chosen) chosen = {*recipe_at(0)};
  const IterativeCosts& costs = chosen->recipe.costs;
  double cycles = (chosen->solver ? 0 : costs.set_up()) +
                  static_cast<double>(columns) * iterations.value_or(costs.iterations) * costs.iteration;
  if (chosen->recipe.is_trial && favours_next(columns, cycles)) {
    chosen = {*recipe_at(1)};
    cycles = chosen->recipe.costs.total(static_cast<double>(columns));
  }
  // The guess may be far too high, and a probe that costs little beside the factors will show that.
  const IterativeCosts& own = chosen->recipe.costs;
  const double probe = own.set_up() + kProbeIterations * own.iteration;
  if (!chosen->solver) cycles = std::min(cycles, std::max(probe / kProbeShare, kLeastProbedCycles));
  return favours_direct(columns, cycles) ? direct() : *chosen;
}

Ledger Candidates::ledger() {
  const std::scoped_lock lock(choosing_);
  return ledger_;
}

bool Candidates::favours_next(std::int64_t columns, double cycles) {
  // New values may have no trial. An incomplete factorisation would take longer as well, and by as much.
  const Ledger spent = ledger();
  const Recipe next = *recipe_at(1);
  return recipe_at(0)->is_trial && next.precond == Precond::amg &&
         next.costs.total(spent.columns + static_cast<double>(columns)) < spent.cycles + cycles;
}

bool Candidates::favours_direct(std::int64_t columns, double cycles) {
  const Ledger ledger = this->ledger();
  if (ledger.has_direct_failed) return false;
  const Factorizer::Demand demand{factorization_->is_made() ? 0 : ledger.value_sets, ledger.columns,
                                  static_cast<double>(columns)};
  return factorization_->factorizer()->is_quicker(
      factorization_->matrix(), demand, kPreferenceForDirect * (ledger.cycles + cycles), separator_);
}

Candidates::Candidate Candidates::direct() const {
  const Recipe recipe{Method::direct, Precond::none, max_iter_of(how_)};
  return {recipe,
          std::make_shared<Direct>(a_, factorization_, is_transposed_, settings_.rtol, recipe.max_iter)};
}

Candidates::Candidate Candidates::first_affordable() {
  for (std::size_t index = 0;; ++index) {
    if (Candidate candidate = prepared(index); *candidate.solver != nullptr) return candidate;
  }
}

std::optional<Recipe> Candidates::recipe_at(std::size_t index) {
  const std::scoped_lock lock(preparing_);
  if (others_.empty()) {
    const Strategy strategy = strategy_for(a_, how_, settings_.options);
    separator_ = strategy.separator;
    for (const Recipe& recipe : strategy.recipes) others_.push_back({recipe});
  }
  return index < others_.size() ? std::optional(others_[index].recipe) : std::nullopt;
}

Candidates::Candidate Candidates::prepared(std::size_t index, bool has_tried_direct) {
  recipe_at(index);
  const std::scoped_lock lock(preparing_);
  auto& [recipe, solver] = others_[index];
  const bool is_direct = recipe.method == Method::direct;
  if (is_direct && has_tried_direct) return {recipe};
  if (solver) return others_[index];
  if (!is_direct) {
    // A fit comes to LSQR after `direct` only if its rank is low. Unscaled, it then finds the smallest x.
    if (has_tried_direct && matrix().m() != matrix().n()) recipe.precond = Precond::none;
    solver = prepare_iterative(a_, recipe, settings_);
  } else if (!factorization_) {
    solver = prepare_fit(a_, recipe, settings_);
  } else if (recipe.budget && !factorization_->factorizer()->is_quicker(factorization_->matrix(), {1, 1, 0},
                                                                        *recipe.budget, 0)) {
    solver = nullptr;
  } else {
    solver = direct().solver;
  }
  return others_[index];
}

}  // namespace plait::sparse
