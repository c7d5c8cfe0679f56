// The ready solver: checks what callers bring, and takes their right-hand sides in turn.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/memory.hpp"
#include "base/mutex.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/solvers/candidates.hpp"

namespace plait::sparse {
namespace {

void check_finite(const Matrix& matrix) {
  if (std::isfinite(norm_of(packed_of(matrix).slots))) return;
  const std::int64_t parts = Access::impl(matrix).parts();
  packed_of(matrix).for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
    if (!std::isfinite(value))
      fail("the matrix has {} in row {} and column {}, counting from 0; a solver needs finite entries", value,
           row / parts, column / parts);
  });
}

/// Failures rank below successes, and then large residuals below small ones.
bool is_worse(const Attempt& a, const Attempt& b) {
  const auto rank = [](const Attempt& each) {
    return std::tuple(each.status != Status::converged, std::isnan(each.residual), each.residual);
  };
  return rank(a) > rank(b);
}

/// One of the vectors of a block, as real numbers.
class Column {
 public:
  Column(const Array& block, std::int64_t width, std::int64_t parts, std::int64_t index)
      : block_(block),
        place_{{block.shape()[0], parts}, {width * parts, 1}, index * parts},
        is_whole_(width == 1 &&
                  reinterpret_cast<std::uintptr_t>(block.data()) % size_of(block.dtype()) == 0) {}

  Array read() const {
    return (is_whole_ ? block_ : ops::to_array(ops::view_of(block_, place_))).reshape({place_.size()});
  }
  void write(const Array& vector) const {
    ops::copy(ops::view_of(vector, ir::Layout::row_major(place_.shape)), ops::view_of(block_, place_));
  }

 private:
  Array block_;
  ir::Layout place_;
  bool is_whole_;
};

}  // namespace

void check_finite(std::string_view what, const Array& vectors, std::int64_t first_row) {
  for (std::int64_t i = std::isfinite(norm_of(vectors)) ? vectors.size() : 0; i < vectors.size(); ++i) {
    if (const auto value = load_as<double>(vectors.dtype(), vectors.data(), i); !std::isfinite(value))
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

  void set(std::shared_ptr<Candidates> candidates) {
    const std::scoped_lock lock(mutex_);
    candidates_.swap(candidates);
  }

 private:
  Mutex mutex_;
  std::shared_ptr<Candidates> candidates_;
};

Solver::Solver(const Matrix& matrix, const SolverOptions& how, const std::optional<Options>& options)
    : impl_(std::make_shared<Impl>()) {
  const FloatMode mode(false);
  if (options) graph::check_options(*options);
  check_finite(matrix);
  const Settings settings{rtol_of(how, matrix.dtype()), how.restart,
                          options.value_or(Access::impl(matrix).structure->options())};
  impl_->set(Candidates::make(ScaledMatrix(matrix), how, settings));
}

Solution Solver::solve(const Array& b, const std::optional<Array>& x0, const Progress& progress) const {
  const FloatMode mode(false);
  const std::shared_ptr<Candidates> candidates = impl_->get();
  const Matrix& matrix = candidates->matrix();
  const std::int64_t width = check_vectors(matrix, "the right-hand side", b.dtype(), b.shape(), matrix.m());
  Shape shape = b.shape();
  shape[0] = matrix.n();
  if (x0 && (x0->dtype() != b.dtype() || x0->shape() != shape))
    fail("the first guess must be {} {}, not {} {}", b.dtype(), shape, x0->dtype(), x0->shape());
  check_finite("the right-hand side", b);
  if (x0) check_finite("the first guess", *x0);

  const Array guess = x0 ? *x0 : Array::zeros(b.dtype(), shape);
  const auto column = [&](const Array& block, std::int64_t index) {
    return Column(block, width, Access::impl(matrix).parts(), index);
  };
  Solution all{{}, width == 1 ? Array() : Array::uninitialized(b.dtype(), shape), {}};
  for (std::int64_t index = 0; index < width; ++index) {
    const Solution one = candidates->solve(column(b, index).read(), column(guess, index).read(), progress);
    if (width == 1) {
      all.x = one.x.reshape(shape);
    } else {
      column(all.x, index).write(one.x);
    }
    if (index == 0 || is_worse(one, all)) static_cast<Attempt&>(all) = static_cast<const Attempt&>(one);
    all.attempts.insert(all.attempts.end(), one.attempts.begin(), one.attempts.end());
  }
  return all;
}

void Solver::update(const Array& values, Refresh precond) {
  Matrix matrix = impl_->get()->matrix();
  matrix.set_values(values);
  update(matrix, precond);
}

void Solver::update(const Matrix& matrix, Refresh precond) {
  const FloatMode mode(false);
  const std::shared_ptr<Candidates> candidates = impl_->get();
  if (packed_of(matrix).pattern == packed_of(candidates->matrix()).pattern) {
    check_finite(matrix);
    return impl_->set(candidates->updated(ScaledMatrix(matrix), precond));
  }
  const Csr old = candidates->matrix().to_csr();
  const Csr next = matrix.to_csr();
  if (old.cols != next.cols || !same_bits(old.row_starts, next.row_starts) ||
      !same_bits(old.columns, next.columns)) {
    fail(
        "the new matrix ({}x{}, {} entries) has another pattern than the solver's ({}x{}, {} entries); "
        "make a new solver",
        next.rows, next.cols, next.columns.size(), old.rows, old.cols, old.columns.size());
  }
  if (matrix.dtype() != candidates->matrix().dtype() ||
      matrix.is_complex() != candidates->matrix().is_complex())
    fail("the new matrix's values are {} {}, but the solver's are {} {}", matrix.dtype(), next.values.shape(),
         old.values.dtype(), old.values.shape());
  update(Access::with_values(candidates->matrix(), next.values), precond);
}

}  // namespace plait::sparse
