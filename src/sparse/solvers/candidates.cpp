#include "sparse/solvers/candidates.hpp"

#include "base/fail.hpp"
#include "sparse/solvers/verdict.hpp"

namespace plait::sparse {

std::shared_ptr<Candidates> Candidates::make(const ScaledMatrix& a, const SolverOptions& how,
                                             const Settings& settings) {
  const auto made = std::make_shared<Candidates>(a, how, settings);
  for (std::size_t index = 0; !made->favourite_ || *made->favourite_->solver == nullptr; ++index)
    made->favourite_ = made->other(index);
  return made;
}

std::shared_ptr<Candidates> Candidates::updated(const ScaledMatrix& a, Solver::Refresh precond) {
  const auto [recipe, solver] = favourite();
  if (precond == Solver::Refresh::rebuild) {
    // The new values may call for another choice. A cheap factorisation stays cheap, since the pattern is the
    // same.
    const std::vector<Recipe> recipes = recipes_for(a, how_);
    const auto iterative =
        std::ranges::find_if(recipes, [](const Recipe& each) { return each.method != Method::direct; });
    if (recipe != recipes.front() && recipe != *iterative) return make(a, how_, settings_);
  }
  const auto next = std::make_shared<Candidates>(a, how_, settings_);
  next->favourite_ = {recipe, (*solver)->updated(a, precond)};
  return next;
}

Solution Candidates::solve(const Array& b, const Array& x0, const Solver::Progress& progress) {
  Solution best;
  double least = 0;  // of the scaled residuals so far
  std::vector<Attempt> attempts;
  const auto any = [&](auto field, auto value) { return std::ranges::count(attempts, value, field) > 0; };
  // Returns whether there is no point in going on.
  const auto attempt_with = [&](const Candidate& candidate) {
    const Array x = Array::uninitialized(x0.dtype(), x0.shape());
    Attempt& attempt = attempts.emplace_back((*candidate.solver)->solve(b, x0, x, progress));
    if (attempt.status == Status::converged) {
      best = {attempt, x, {}};
      const std::scoped_lock lock(choosing_);
      favourite_ = candidate;
      return true;
    }
    // The host's residual costs as much as several iterations.
    const bool needs_residual = a_.scaling || attempt.status == Status::breakdown;
    const std::optional<Residual> residual =
        needs_residual ? std::optional(residual_of(a_, b, x)) : std::nullopt;
    const double scaled = residual ? residual->scaled : attempt.residual;
    const bool is_out_of_reach = attempt.status == Status::breakdown &&
                                 is_rounding_error(a_, attempt.method, *residual, settings_.rtol);
    if (is_out_of_reach) {
      attempt.note = fmt::format("rounding x to {} allows no better", x.dtype());
    } else if (a_.scaling) {
      attempt.note += fmt::format("{}once equilibrated, the residual is {:.1e}",
                                  attempt.note.empty() ? "" : "; ", scaled);
    }
    if (attempts.size() == 1 || scaled < least || std::isnan(least)) {
      best = {attempt, x, {}};
      least = scaled;
    }
    return is_out_of_reach;
  };

  const Candidate first = favourite();
  bool is_over = attempt_with(first) || how_.method != Method::automatic;
  for (std::size_t index = 0; !is_over; ++index) {
    const std::optional<Candidate> next = other(index, any(&Attempt::method, Method::direct));
    if (!next) break;
    if (next->solver.value_or(nullptr) != nullptr && next->solver != first.solver)
      is_over = attempt_with(*next);
  }
  if (best.status != Status::converged && any(&Attempt::status, Status::singular))
    best.status = Status::singular;
  best.attempts = std::move(attempts);
  return best;
}

Candidates::Candidate Candidates::favourite() {
  const std::scoped_lock lock(choosing_);
  return *favourite_;
}

std::optional<Candidates::Candidate> Candidates::other(std::size_t index, bool has_tried_direct) {
  const std::scoped_lock lock(preparing_);
  if (others_.empty()) {
    for (const Recipe& recipe : recipes_for(a_, how_)) others_.push_back({recipe});
  }
  if (index >= others_.size()) return std::nullopt;
  auto& [recipe, solver] = others_[index];
  const bool is_direct = recipe.method == Method::direct;
  if (is_direct && has_tried_direct) return Candidate{recipe};
  // A fit comes to LSQR after `direct` only if its rank is low. Unscaled, it then finds the smallest x.
  if (recipe.method == Method::lsqr && has_tried_direct && a_.matrix.m() != a_.matrix.n() && !solver)
    recipe.precond = Precond::none;
  if (!solver) solver = (is_direct ? prepare_direct : prepare_iterative)(a_, recipe, settings_);
  return others_[index];
}

}  // namespace plait::sparse
