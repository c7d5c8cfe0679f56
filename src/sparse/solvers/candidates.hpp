#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>

#include "base/mutex.hpp"
#include "sparse/solvers/direct.hpp"
#include "sparse/solvers/ledger.hpp"

namespace plait::sparse {

/// The recipes for one set of values, each prepared when it is first needed. Any number of threads may use it
/// at once.
class Candidates {
 public:
  /// Does the set-up for the first attempt, unless the choice of that depends on the right-hand sides.
  static std::shared_ptr<Candidates> make(const ScaledMatrix& a, const SolverOptions& how,
                                          const Settings& settings);
  Candidates(ScaledMatrix a, SolverOptions how, Settings settings,
             std::shared_ptr<Factorization> factorization, bool is_transposed);

  const Matrix& matrix() const { return a_.matrix; }
  const Settings& settings() const { return settings_; }

  std::shared_ptr<Candidates> updated(const Matrix& matrix, Solver::Refresh precond);
  /// `a` is the transpose of the matrix.
  std::shared_ptr<Candidates> transposed(const ScaledMatrix& a) const;
  void factorize_if_chosen();
  bool has_zero_pivot() const;

  /// What a solve for one right-hand side would begin with.
  Recipe first_choice() { return choose(1).recipe; }
  /// The direct method, if that is the choice for a block of so many columns.
  std::shared_ptr<const Direct> direct_for(std::int64_t columns);

  /// Returns the best attempt, with its x. It begins with whatever worked last time, unless a factorisation
  /// is likely to be quicker for the `columns` that are still to be solved, of which this is one.
  Solution solve(const Array& b, const Array& x0, std::int64_t columns, const Solver::Progress& progress);

 private:
  struct Candidate {
    Recipe recipe;
    /// Once prepared. Null for a direct method that would cost too much.
    std::optional<std::shared_ptr<const Prepared>> solver{};
  };
  class Search;

  bool chooses_preconditioner() const { return how_.precond == Precond::automatic && !how_.preconditioner; }
  /// Each of the strategy's recipes in turn, and then nothing.
  std::optional<Recipe> recipe_at(std::size_t index);
  Candidate prepared(std::size_t index, bool has_tried_direct = false);
  Candidate direct() const;
  /// What to begin with. If it is not prepared, it is one of the first two recipes.
  Candidate choose(std::int64_t columns);
  Candidate first_affordable();
  /// Whether a factorisation would have cost less than the iterations so far and `cycles` more.
  bool favours_direct(std::int64_t columns, double cycles);
  /// The same for the recipe that a trial stands in for.
  bool favours_next(std::int64_t columns, double cycles);
  Ledger ledger();

  ScaledMatrix a_;
  SolverOptions how_;
  Settings settings_;
  std::shared_ptr<Factorization> factorization_;  // null unless the matrix is square, and in one process
  bool is_transposed_;
  Mutex choosing_;
  std::optional<Candidate> favourite_;
  Ledger ledger_;
  Mutex preparing_;                // which may take minutes, while the favourite serves other callers
  std::vector<Candidate> others_;  // after an update, not chosen until the favourite fails
  std::atomic<SeparatorGuess> separator_;
};

}  // namespace plait::sparse
