// The ready solver: tries its recipes in turn, on each right-hand side in turn.
#include <atomic>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "graph/front_end.hpp"
#include "sparse/matrix.hpp"
#include "sparse/prepared.hpp"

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

void check_finite(std::string_view what, const Array& vectors) {
  for (std::int64_t i = std::isfinite(norm_of(vectors)) ? vectors.size() : 0; i < vectors.size(); ++i) {
    if (const auto value = load_as<double>(vectors.dtype(), vectors.data(), i); !std::isfinite(value))
      fail("{} has {} in row {}, counting from 0; a solver needs finite entries", what, value,
           i / (vectors.size() / vectors.shape()[0]));
  }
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

/// Failures rank below successes, and then large residuals below small ones.
bool is_worse(const Attempt& a, const Attempt& b) {
  const auto rank = [](const Attempt& each) {
    return std::tuple(each.status != Status::converged, std::isnan(each.residual), each.residual);
  };
  return rank(a) > rank(b);
}

/// The recipes for one set of values, each prepared when it is first needed.
class Candidates {
 public:
  Candidates(Matrix matrix, std::vector<Recipe> recipes, Settings settings)
      : matrix_(std::move(matrix)),
        recipes_(std::move(recipes)),
        settings_(std::move(settings)),
        prepared_(recipes_.size()) {}

  const Matrix& matrix() const { return matrix_; }

  /// Does the set-up for the first attempt.
  void prepare_first() {
    while (prepared(first_) == nullptr) ++first_;
  }

  std::shared_ptr<Candidates> updated(const Matrix& matrix, Solver::Refresh precond) {
    const auto next = std::make_shared<Candidates>(matrix, recipes_, settings_);
    const std::size_t first = next->first_ = first_.load();
    next->prepared_[first] = prepared(first)->updated(matrix, precond);
    return next;
  }

  /// Returns the best attempt, with its x. It begins with the recipe that worked last time.
  Solution solve(const Array& b, const Array& x0, const Solver::Progress& progress) {
    Solution best;
    std::vector<Attempt> attempts;
    const auto any = [&](auto field, auto value) { return std::ranges::count(attempts, value, field) > 0; };
    for (std::size_t turn = 0, first = first_;
         turn < recipes_.size() && !any(&Attempt::status, Status::converged); ++turn) {
      const std::size_t index = (first + turn) % recipes_.size();
      if (recipes_[index].method == Method::direct && any(&Attempt::method, Method::direct)) continue;
      const std::shared_ptr<const Prepared> solver = prepared(index);
      if (solver == nullptr) continue;
      const Array x = Array::uninitialized(x0.dtype(), x0.shape());
      const Attempt& attempt = attempts.emplace_back(solver->solve(b, x0, x, progress));
      if (attempts.size() == 1 || is_worse(best, attempt)) best = {attempt, x, {}};
      if (attempt.status == Status::converged) first_ = index;
    }
    if (best.status != Status::converged && any(&Attempt::status, Status::singular))
      best.status = Status::singular;
    best.attempts = std::move(attempts);
    return best;
  }

 private:
  /// Null for a direct method that would cost too much.
  std::shared_ptr<const Prepared> prepared(std::size_t index) {
    const std::scoped_lock lock(mutex_);
    const auto prepare = recipes_[index].method == Method::direct ? prepare_direct : prepare_iterative;
    if (!prepared_[index]) prepared_[index] = prepare(matrix_, recipes_[index], settings_);
    return *prepared_[index];
  }

  Matrix matrix_;
  std::vector<Recipe> recipes_;
  Settings settings_;
  std::mutex mutex_;
  std::vector<std::optional<std::shared_ptr<const Prepared>>> prepared_;
  std::atomic<std::size_t> first_ = 0;
};

bool has_same_elements(const Array& a, const Array& b) {
  return a.shape() == b.shape() && (a.size() == 0 || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0);
}

}  // namespace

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
  std::mutex mutex_;
  std::shared_ptr<Candidates> candidates_;
};

Solver::Solver(const Matrix& matrix, const SolverOptions& how, const std::optional<Options>& options)
    : impl_(std::make_shared<Impl>()) {
  const FloatMode mode(false);
  if (options) graph::check_options(*options);
  check_finite(matrix);
  const Settings settings{rtol_of(how, matrix.dtype()), how.restart,
                          options.value_or(Access::impl(matrix).structure->options())};
  impl_->set(std::make_shared<Candidates>(matrix, recipes_for(packed_of(matrix), how), settings));
  impl_->get()->prepare_first();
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
    width == 1 ? void(all.x = one.x.reshape(shape)) : column(all.x, index).write(one.x);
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
    return impl_->set(candidates->updated(matrix, precond));
  }
  const Csr old = candidates->matrix().to_csr();
  const Csr next = matrix.to_csr();
  if (old.cols != next.cols || !has_same_elements(old.row_starts, next.row_starts) ||
      !has_same_elements(old.columns, next.columns)) {
    fail(
        "the new matrix ({}x{}, {} entries) has another pattern than the solver's ({}x{}, {} entries); make "
        "a new solver",
        next.rows, next.cols, next.columns.size(), old.rows, old.cols, old.columns.size());
  }
  update(next.values, precond);
}

}  // namespace plait::sparse
