// The sparse library's own Solver does the work, since a matrix with a Share makes its programs collective.
#include "base/fail.hpp"
#include "cluster/matrix.hpp"
#include "sparse/multigrid/modes.hpp"
#include "sparse/options.hpp"

namespace plait::cluster {

namespace {

/// With its vectors in the rows that this rank works on.
sparse::SolverOptions moved(const SharedMatrix& matrix, sparse::SolverOptions how) {
  if (how.preconditioner) fail("a Preconditioner is for one process; name one instead");
  Ranks& ranks = *matrix.ranks;
  ranks.expect_same(
      "vectors", fmt::format("coordinates {}, near_null_space {}, null_space {}", how.coordinates.has_value(),
                             how.near_null_space.has_value(), how.null_space.has_value()));
  const sparse::VectorRows rows{matrix.homes.count(ranks.rank()), matrix.own.is_complex(), &ranks};
  if (const std::optional<Array> modes = near_null_space_in(how, rows))
    how.near_null_space = matrix.moved(*modes);
  how.coordinates.reset();
  if (!how.null_space) return how;
  check_modes("null_space", *how.null_space, rows);
  how.null_space = matrix.moved(*how.null_space);
  return how;
}

}  // namespace

struct Solver::State {
  /// Updates the solver with what `own_matrix` returns. `source` names that.
  void update(std::string_view source, Refresh precond, const std::function<sparse::Matrix()>& own_matrix) {
    matrix->ranks->together([&] {
      matrix->ranks->expect_same(
          "call", fmt::format("an update of {} from {}, to {}", name, source, enum_name(precond)));
      own.update(own_matrix(), precond);
    });
  }

  std::shared_ptr<const SharedMatrix> matrix;
  sparse::Solver own;
  std::string name = matrix->ranks->name_new("Solver");
};

Solver::Solver(const Matrix& matrix, const sparse::SolverOptions& how) {
  const std::shared_ptr<const SharedMatrix> shared = Access::state(matrix);
  shared->ranks->together([&] {
    shared->ranks->expect_same("call", "a new Solver for " + shared->name);
    shared->ranks->expect_same("settings", describe_options(how));
    state_ = std::make_shared<State>(State{shared, sparse::Solver(shared->own, moved(*shared, how))});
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

void Solver::update(const sparse::Csr& rows, Refresh precond) {
  const SharedMatrix& matrix = *state_->matrix;
  state_->update("rows", precond, [&] { return matrix.own_for(rows_from(*matrix.ranks, rows)); });
}

void Solver::update(const Array& values, Refresh precond) {
  const SharedMatrix& matrix = *state_->matrix;
  state_->update("values", precond, [&] { return matrix.own_for(matrix.rows_with(values)); });
}

void Solver::update(const Matrix& matrix, Refresh precond) {
  const std::shared_ptr<const SharedMatrix> next = Access::state(matrix);
  state_->update(next->name, precond, [&] {
    if (next->ranks != state_->matrix->ranks || next->owners != state_->matrix->owners)
      fail("the new matrix is shared out otherwise than the solver's; give its rows, or make a new solver");
    return next->own;
  });
}

}  // namespace plait::cluster
