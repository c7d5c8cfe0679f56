// The ready solver: checks what callers bring, and takes their right-hand sides in turn.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/memory.hpp"
#include "base/mutex.hpp"
#include "graph/front_end.hpp"
#include "runtime/resident.hpp"
#include "sparse/matrix/columns.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/solvers/candidates.hpp"

namespace plait::sparse {
namespace {

/// Failures rank below successes, and then large residuals below small ones.
bool is_worse(const Attempt& a, const Attempt& b) {
  const auto rank = [](const Attempt& each) {
    return std::tuple(each.status != Status::converged, std::isnan(each.residual), each.residual);
  };
  return rank(a) > rank(b);
}

Solution solve_block(Candidates& candidates, Array b, const std::optional<Array>& x0,
                     const Solver::Progress& progress) {
  const Matrix& matrix = candidates.matrix();
  const std::int64_t width = check_vectors(matrix, "the right-hand side", b.dtype(), b.shape(), matrix.m());
  Shape shape = b.shape();
  shape[0] = matrix.n();
  if (x0 && (x0->dtype() != b.dtype() || x0->shape() != shape))
    fail("the first guess must be {} {}, not {} {}", b.dtype(), shape, x0->dtype(), x0->shape());
  check_finite("the right-hand side", b);
  if (x0) check_finite("the first guess", *x0);

  const std::int64_t parts = Access::impl(matrix).parts();
  if (const auto& null_space = candidates.settings().null_space) {
    b = b.copy();
    null_space->project_right_hand_sides(b, width);
  }
  const auto columns = [&](const Array& block, std::int64_t first, std::int64_t count = 1) {
    return Columns(block, width, parts, first, count);
  };
  Solution all{{}, width == 1 ? Array() : Array::uninitialized(b.dtype(), shape), {}};
  const auto note = [&](const Attempt& last, std::int64_t index) {
    if (index == 0 || is_worse(last, all)) static_cast<Attempt&>(all) = last;
  };
  std::vector<Attempt> together;  // for the last columns
  for (std::int64_t index = 0; index < width; ++index) {
    const std::int64_t left = width - index;
    if (const auto direct = together.empty() && left > 1 ? candidates.direct_for(left) : nullptr) {
      const Array x = index == 0 ? all.x : Array::uninitialized(b.dtype(), {matrix.n() * left * parts});
      together = direct->solve_block(columns(b, index, left).read(), x, left, progress);
      columns(all.x, index, left).write(x);
    }
    if (!together.empty() && (together.end() - left)->status == Status::converged) {
      note(all.attempts.emplace_back(*(together.end() - left)), index);
      continue;
    }
    const Array guess = x0 ? columns(*x0, index).read()
                           : runtime::zeros_in(runtime::space_of(b), b.dtype(), {parts * matrix.n()});
    const Solution one = candidates.solve(columns(b, index).read(), guess, left, progress);
    if (width == 1) {
      all.x = one.x.reshape(shape);
    } else {
      columns(all.x, index).write(one.x);
    }
    note(one, index);
    all.attempts.insert(all.attempts.end(), one.attempts.begin(), one.attempts.end());
  }
  return all;
}

/// If either argument is on a device, so is x. The host takes a block apart, and projects out a null space.
Solution solve_anywhere(Candidates& candidates, const Array& b, const std::optional<Array>& x0,
                        const Solver::Progress& progress) {
  runtime::AddressSpace* space = runtime::space_of(b);
  if (space == nullptr && x0) space = runtime::space_of(*x0);
  if (space == nullptr) return solve_block(candidates, b, x0, progress);
  const Settings& settings = candidates.settings();
  const std::string& device = settings.options.device;
  if ((device == "cuda" ? "cuda:0" : device) != space->device()) runtime::refuse_elsewhere(*space);
  const bool stays =
      !settings.null_space && b.size() == candidates.matrix().m() * Access::impl(candidates.matrix()).parts();
  const auto placed = [&](const Array& vectors) {
    return runtime::moved_to(stays ? space : nullptr, vectors);
  };
  Solution solution =
      solve_block(candidates, placed(b), x0 ? std::optional(placed(*x0)) : std::nullopt, progress);
  solution.x = runtime::moved_to(space, solution.x);
  return solution;
}

}  // namespace

void check_finite_entries(const Matrix& matrix) {
  if (std::isfinite(norm_of(packed_of(matrix).slots))) return;
  const std::int64_t parts = Access::impl(matrix).parts();
  packed_of(matrix).for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
    if (!std::isfinite(value))
      fail("the matrix has {} in row {} and column {}, counting from 0; a solver needs finite entries", value,
           row / parts, column / parts);
  });
}

void check_finite(std::string_view what, const Array& vectors, std::int64_t first_row) {
  if (std::isfinite(norm_of(vectors))) return;
  const Array values = runtime::on_host(vectors);
  for (std::int64_t i = 0; i < vectors.size(); ++i) {
    if (const auto value = load_as<double>(values.dtype(), values.data(), i); !std::isfinite(value))
      fail("{} has {} in row {}, counting from 0; a solver needs finite entries", what, value,
           first_row + i / (vectors.size() / vectors.shape()[0]));
  }
}

/// A solve that is under way keeps the values that it began with.
class Solver::Impl {
 public:
  std::shared_ptr<Candidates> get() {
    const std::scoped_lock lock(mutex_);
    return candidates_;
  }

  std::shared_ptr<Candidates> get_transposed() {
    const std::scoped_lock lock(mutex_);
    if (!transposed_) transposed_ = candidates_->transposed(ScaledMatrix(candidates_->matrix().transposed()));
    return transposed_;
  }

  /// The old values' factors are freed first, so that the new ones can have their memory.
  void set(const std::shared_ptr<Candidates>& candidates) {
    {
      const std::scoped_lock lock(mutex_);
      candidates_ = candidates;
      transposed_ = nullptr;
    }
    candidates->factorize_if_chosen();
  }

  /// `matrix` has the solver's own pattern.
  void update(const Matrix& matrix, Refresh precond) {
    check_finite_entries(matrix);
    const std::shared_ptr<Candidates> next = get()->updated(matrix, precond);
    set(next);
  }

 private:
  Mutex mutex_;
  std::shared_ptr<Candidates> candidates_;
  std::shared_ptr<Candidates> transposed_;  // once it is needed
};

Solver::Solver(const Matrix& matrix, const SolverOptions& how, const std::optional<Options>& options)
    : impl_(std::make_shared<Impl>()) {
  const FloatMode mode(false);
  if (options) graph::check_options(*options);
  check_finite_entries(matrix);
  const Settings settings(matrix, how, options.value_or(options_of(matrix)));
  impl_->set(Candidates::make(ScaledMatrix(matrix), how, settings));
}

Solution Solver::solve(const Array& b, const std::optional<Array>& x0, const Progress& progress) const {
  const FloatMode mode(false);
  return solve_anywhere(*impl_->get(), b, x0, progress);
}

Solution Solver::solve_transposed(const Array& b, const std::optional<Array>& x0,
                                  const Progress& progress) const {
  const FloatMode mode(false);
  return solve_anywhere(*impl_->get_transposed(), b, x0, progress);
}

bool Solver::has_zero_pivot() const {
  const FloatMode mode(false);
  return impl_->get()->has_zero_pivot();
}

void Solver::update(const Array& values, Refresh precond) {
  Matrix matrix = impl_->get()->matrix();
  matrix.set_values(values);
  update(matrix, precond);
}

void Solver::update(const Matrix& matrix, Refresh precond) {
  const FloatMode mode(false);
  const Matrix own = impl_->get()->matrix();
  if (matrix.dtype() != own.dtype() || matrix.is_complex() != own.is_complex()) {
    fail("the new matrix's values are {}{}, but the solver's are {}{}", matrix.is_complex() ? "complex " : "",
         matrix.dtype(), own.is_complex() ? "complex " : "", own.dtype());
  }
  const std::shared_ptr<const Share>& share = Access::impl(matrix).share;
  if (!have_one_pattern(packed_of(matrix), packed_of(own)) ||
      (share && !share->has_pattern_of(*share_of(own)))) {
    if (share) fail("the new matrix has another pattern than the solver's; make a new solver");
    fail(
        "the new matrix ({}x{}, {} entries) has another pattern than the solver's ({}x{}, {} entries); "
        "make a new solver",
        matrix.m(), matrix.n(), matrix.n_nonzero_elements(), own.m(), own.n(), own.n_nonzero_elements());
  }
  const bool is_shared = packed_of(matrix).pattern == packed_of(own).pattern;
  impl_->update(is_shared ? matrix : Access::with_slots(own, packed_of(matrix).slots, share), precond);
}

}  // namespace plait::sparse
