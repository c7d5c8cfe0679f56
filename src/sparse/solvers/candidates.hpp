#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "base/mutex.hpp"
#include "sparse/solvers/prepared.hpp"

namespace plait::sparse {

/// The recipes for one set of values, each prepared when it is first needed. Any number of threads may use it
/// at once.
class Candidates {
 public:
  /// Does the set-up for the first attempt.
  static std::shared_ptr<Candidates> make(const ScaledMatrix& a, const SolverOptions& how,
                                          const Settings& settings);
  Candidates(ScaledMatrix a, const SolverOptions& how, Settings settings)
      : a_(std::move(a)), how_(how), settings_(std::move(settings)) {}

  const Matrix& matrix() const { return a_.matrix; }

  std::shared_ptr<Candidates> updated(const ScaledMatrix& a, Solver::Refresh precond);

  /// Returns the best attempt, with its x. It begins with whatever worked last time.
  Solution solve(const Array& b, const Array& x0, const Solver::Progress& progress);

 private:
  struct Candidate {
    Recipe recipe;
    /// Once prepared. Null for a direct method that would cost too much.
    std::optional<std::shared_ptr<const Prepared>> solver{};
  };

  /// One of `others_`, prepared unless it is a second direct method. Empty past the last.
  std::optional<Candidate> other(std::size_t index, bool has_tried_direct = false);
  Candidate favourite();

  ScaledMatrix a_;
  SolverOptions how_;
  Settings settings_;
  Mutex choosing_;
  std::optional<Candidate> favourite_;
  Mutex preparing_;                // which may take minutes, while the favourite serves other callers
  std::vector<Candidate> others_;  // after an update, not chosen until the favourite fails
};

}  // namespace plait::sparse
