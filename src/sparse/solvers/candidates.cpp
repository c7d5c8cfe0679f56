#include "sparse/solvers/candidates.hpp"

#include "base/fail.hpp"
#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

/// A factorisation may cost this many times as much as iterating, since it is the surer and the more
/// accurate.
constexpr double kPreferenceForDirect = 1.1;
/// A probe of the iteration's rate is worth this share of a factorisation.
constexpr double kProbeShare = 0.15;
/// A factorisation that takes fewer cycles is not worth a probe, since there is little to lose.
constexpr double kLeastProbedCycles = 5e8;

std::shared_ptr<Factorization> factorization_of(const ScaledMatrix& a, const Options& options) {
  if (a.matrix.m() != a.matrix.n() || share_of(a.matrix) != nullptr) return nullptr;
  return std::make_shared<Factorization>(a, std::make_shared<Factorizer>(a.matrix, options));
}

}  // namespace

Candidates::Candidates(ScaledMatrix a, SolverOptions how, Settings settings,
                       std::shared_ptr<Factorization> factorization, bool is_transposed)
    : a_(std::move(a)),
      how_(std::move(how)),
      settings_(std::move(settings)),
      factorization_(std::move(factorization)),
      is_transposed_(is_transposed) {}

std::shared_ptr<Candidates> Candidates::make(const ScaledMatrix& a, const SolverOptions& how,
                                             const Settings& settings) {
  const auto made =
      std::make_shared<Candidates>(a, how, settings, factorization_of(a, settings.options), false);
  if (!weighs_costs(a.matrix, how)) made->favourite_ = made->first_affordable();
  made->factorize_if_chosen();
  return made;
}

std::shared_ptr<Candidates> Candidates::transposed(const ScaledMatrix& a) const {
  return std::make_shared<Candidates>(a, how_, settings_.transposed(), factorization_, true);
}

std::shared_ptr<Candidates> Candidates::updated(const Matrix& matrix, Solver::Refresh precond) {
  const ScaledMatrix a(matrix, a_.scaling.get());
  const auto next = std::make_shared<Candidates>(
      a, how_, settings_.updated(matrix),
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

  const bool is_due =
      chooses_preconditioner() && ledger.extra_iterations * recipe.costs.iteration > recipe.costs.set_up();
  // New values may make no saddle point, and then `schur` could not be renewed.
  const bool chooses_again = precond == Solver::Refresh::rebuild || is_due ||
                             (recipe.precond == Precond::schur && chooses_preconditioner());
  if (is_due && precond != Solver::Refresh::rebuild) precond = ledger.renewal();
  if (precond != Solver::Refresh::keep) {
    ledger.note_new_preconditioner(precond);
    ledger.cycles += recipe.costs.preconditioner;
  }
  // The new values may call for another choice.
  if (chooses_again) {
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
  const double probe = own.set_up() + static_cast<double>(columns) * kProbeIterations * own.iteration;
  if (!chosen->solver) cycles = std::min(cycles, std::max(probe / kProbeShare, kLeastProbedCycles));
  return favours_direct(columns, cycles) ? direct() : *chosen;
}

Ledger Candidates::ledger() {
  const std::scoped_lock lock(choosing_);
  return ledger_;
}

bool Candidates::favours_next(std::int64_t columns, double cycles) {
  const Ledger spent = ledger();
  const Recipe next = *recipe_at(1);
  // New values may have no trial. And whatever slows Jacobi down slows an incomplete factorisation as much.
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
  return {recipe, std::make_shared<Direct>(a_, factorization_, is_transposed_, settings_, recipe.max_iter)};
}

Candidates::Candidate Candidates::first_affordable() {
  for (std::size_t index = 0;; ++index) {
    if (Candidate candidate = prepared(index); *candidate.solver != nullptr) return candidate;
  }
}

std::optional<Recipe> Candidates::recipe_at(std::size_t index) {
  const std::scoped_lock lock(preparing_);
  if (others_.empty()) {
    const Strategy strategy = strategy_for(a_, how_, settings_);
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
                                                                        *recipe.budget, {})) {
    solver = nullptr;
  } else {
    solver = direct().solver;
  }
  return others_[index];
}

}  // namespace plait::sparse
