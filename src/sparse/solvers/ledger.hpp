// What `auto` knows of its past costs, and can foresee of those to come.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <vector>

#include "plait/sparse.hpp"

namespace plait::sparse {

/// What a Solver has spent on iterating, over all its values. A change of method is made once it would have
/// paid for itself by now. That never costs more than twice what knowing the future would.
struct Ledger {
  /// Notes a right-hand side that an iterative method has solved.
  void note_solve(double count) {
    ++columns;
    iterations = count;
    // Aggregates that no longer suit the values are as good as stale.
    constexpr double kMostGrowth = 1.3;
    if (!is_stale && built_iterations && count > kMostGrowth * *built_iterations + 2)
      has_outgrown = is_refreshed;
    if ((is_stale || has_outgrown) && fresh_iterations) {
      extra_iterations += std::max(0.0, count - *fresh_iterations);
    } else {
      fresh_iterations = count;
    }
    if (!built_iterations) built_iterations = count;
  }

  /// The cheaper way to a new preconditioner, unless that has failed.
  Solver::Refresh renewal() const {
    return has_outgrown ? Solver::Refresh::rebuild : Solver::Refresh::refresh;
  }

  void note_new_preconditioner(Solver::Refresh how = Solver::Refresh::rebuild) {
    is_stale = false;
    is_refreshed = how == Solver::Refresh::refresh;
    extra_iterations = 0;
    iterations = fresh_iterations;
    if (is_refreshed) return;
    has_outgrown = false;
    built_iterations.reset();
  }

  double cycles = 0;
  double columns = 0;
  double value_sets = 1;
  /// Of the last solve.
  std::optional<double> iterations;
  /// Of the last solve with a preconditioner that was made for its values.
  std::optional<double> fresh_iterations;
  /// Of the first solve since it was last built from nothing.
  std::optional<double> built_iterations;
  bool is_refreshed = false;
  /// Whether a refresh has left it far worse than that.
  bool has_outgrown = false;
  /// Whether the preconditioner was made for earlier values, and the iterations that this has cost.
  bool is_stale = false;
  double extra_iterations = 0;
  bool has_direct_failed = false;
};

/// So many iterations show their rate well enough to leave the method for another.
inline constexpr int kProbeIterations = 12;

/// Predicts how many iterations a method will take, from its rate over the latter half of those so far.
class Forecast {
 public:
  explicit Forecast(double rtol) : rtol_(rtol) {}

  void note(std::int64_t iteration, double error) {
    history_.resize(iteration + 1, error);
    history_.back() = error;
    least_.resize(iteration + 1, least_.empty() ? error : least_.back());
    least_.back() = std::min(least_.back(), error);
  }

  std::int64_t iterations() const { return std::ssize(history_) - 1; }
  const std::vector<double>& history() const { return history_; }

  /// The iterations in all, or nothing if it is too soon to tell. Krylov methods often linger before they
  /// gain speed, so a plateau is trusted to last no longer than the `guess`, or later on, than ten times its
  /// length.
  std::optional<double> total(double guess) const {
    constexpr double kFurthestSight = 10;
    constexpr std::int64_t kFewestIterations = 6;
    const std::int64_t done = iterations();
    if (done < kFewestIterations || least_.back() <= rtol_) return std::nullopt;
    const std::int64_t half = done / 2;
    const double rate = std::log(least_[half] / least_.back()) / static_cast<double>(done - half);
    const double left = std::log(least_.back() / rtol_) / rate;
    const auto count = static_cast<double>(done);
    const double most = count < guess / 2 ? guess : kFurthestSight * count;
    return count + left < most ? count + left : most;
  }

 private:
  double rtol_;
  std::vector<double> history_;
  std::vector<double> least_;  // up to each iteration
};

}  // namespace plait::sparse
