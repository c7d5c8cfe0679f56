// The sparse library's own Solver does the work, since a matrix with a Share makes its programs collective.
#include "base/fail.hpp"
#include "cluster/matrix.hpp"
#include "sparse/options.hpp"

namespace plait::cluster {

struct Solver::State {
  std::shared_ptr<const SharedMatrix> matrix;
  sparse::Solver own;
  std::string name = matrix->ranks->name_new("Solver");
};

Solver::Solver(const Matrix& matrix, const sparse::SolverOptions& how) {
  const std::shared_ptr<const SharedMatrix> shared = Access::state(matrix);
  shared->ranks->together([&] {
    shared->ranks->expect_same("call", "a new Solver for " + shared->name);
    shared->ranks->expect_same("settings", describe_options(how));
    state_ = std::make_shared<State>(State{shared, sparse::Solver(shared->own, how)});
  });
}

sparse::Solution Solver::solve(const Array& b, const std::optional<Array>& x0,
                               const sparse::Solver::Progress& progress) const {
  const SharedMatrix& matrix = *state_->matrix;
  Ranks& ranks = *matrix.ranks;
  return together(ranks, [&] {
    ranks.expect_same("call",
                      fmt::format("a solve by {} with {} first guess", state_->name, x0 ? "a" : "no"));
    const Array own_b = matrix.from_home("the right-hand side", b);
    const std::optional own_x0 = x0 ? std::optional(matrix.from_home("the first guess", *x0)) : std::nullopt;
    sparse::Solution solution =
        state_->own.solve(own_b, own_x0, [&](std::int64_t iteration, double residual) {
          if (progress) ranks.aside([&] { progress(iteration, residual); });
        });
    solution.x = matrix.to_home(solution.x);
    return solution;
  });
}

}  // namespace plait::cluster
