#include "sparse/solvers/direct.hpp"

#include "sparse/matrix/columns.hpp"
#include "sparse/matrix/matrix.hpp"
#include "sparse/solvers/residuals.hpp"

namespace plait::sparse {
namespace {

/// Polishing ends unless each correction leaves at most this share of the residual.
constexpr double kSlowestPolish = 0.25;
/// Cholesky's method leaves a residual of a few rounding errors. Many more come of growth under pivoting.
constexpr double kTolerableRoundings = 50;

std::string note_on(const Multifrontal& factors) {
  std::string note = factors.tree->sides() == 2 ? "LU" : "LDL'";
  if (factors.is_definite) note = "Cholesky";
  if (!factors.tree->couplings.empty() && std::ssize(factors.tree->fronts) == factors.tree->size() &&
      factors.tree->borders.empty())
    note = "substitution";
  if (factors.precision == DType::float32) note += " in float32";
  if (factors.zero_pivots > 0) note += fmt::format(", with {} of its pivots zero", factors.zero_pivots);
  return note;
}

/// The block itself if it is aligned float64, and otherwise a copy that is.
Array in_float64(const Array& block) {
  if (block.dtype() == DType::float64 && reinterpret_cast<std::uintptr_t>(block.data()) % sizeof(double) == 0)
    return block;
  return Array::from(block.shape(), to_vector<double>(block));
}

void overwrite(const Array& into, const Array& from) {
  ops::visit_wide_float(into.dtype(), [&]<class T>() {
    std::ranges::transform(from.values<double>(), into.mutable_values<T>().begin(),
                           [](double value) { return static_cast<T>(value); });
  });
}

}  // namespace

/// Refines until the residuals are only rounding errors in float64, and returns whether they became so.
bool Direct::polish(const Multifrontal& factors, const Array& b, const Array& x,
                    std::vector<Residual>& residuals) const {
  const std::int64_t width = std::ssize(residuals);
  const auto roundings = [&](std::span<double> into) {
    residuals = quick_residuals(a_, b, x, width, workers(), into);
    double worst = 0;
    for (const Residual& each : residuals) {
      const double count = each.scaled == 0 ? 0 : each.scaled / each.rounding;
      worst = std::isnan(count) ? HUGE_VAL : std::max(worst, count);
    }
    return worst;
  };
  const auto falls_short = [&](const Residual& each) {
    return error_bound(a_, each, DType::float64) > settings_.rtol;
  };
  // A block's residuals are seldom needed, and take long to store.
  const Array rest = Array::uninitialized(DType::float64, b.shape());
  const bool stores_first = width == 1 || factors.precision == DType::float32;
  double worst = roundings(stores_first ? rest.mutable_values<double>() : std::span<double>());
  if (worst == 0 || worst == HUGE_VAL) return worst == 0;
  if (factors.precision == DType::float64 && worst <= kTolerableRoundings &&
      std::ranges::none_of(residuals, falls_short))
    return true;
  if (!stores_first) roundings(rest.mutable_values<double>());

  std::vector<double> correction(b.size());
  for (;;) {
    factors.solve(rest.values<double>().data(), correction.data(), width, is_transposed_);
    std::ranges::transform(x.values<double>(), correction, x.mutable_values<double>().begin(), std::plus());
    const double last = std::exchange(worst, roundings(rest.mutable_values<double>()));
    if (worst <= 1 || worst > kSlowestPolish * last) return worst <= kRoundingMargin;
  }
}

Direct::Inversion Direct::invert(const Array& b, const Array& x, std::int64_t width) const {
  std::vector<Residual> residuals(width);
  for (std::shared_ptr<const Multifrontal> factors = factorization_->for_solve(width); factors != nullptr;
       factors = factorization_->in_float64()) {
    factors->solve(b.values<double>().data(), x.mutable_values<double>().data(), width, is_transposed_);
    if (polish(*factors, b, x, residuals) || factors->precision == DType::float64) {
      if (settings_.null_space) {
        settings_.null_space->project_solutions(x, width);
        residuals = quick_residuals(a_, b, x, width, workers(), {});
      }
      return {note_on(*factors), true, factors->zero_pivots > 0, std::move(residuals)};
    }
    factors = nullptr;  // so that their memory is free for the next
  }
  std::ranges::fill(x.mutable_values<double>(), 0);
  return {};
}

std::vector<Attempt> Direct::solve_block(const Array& b, const Array& x, std::int64_t width,
                                         const Solver::Progress& progress) const {
  const Array wide_b = in_float64(b);
  const Array wide_x = x.dtype() == DType::float64 ? x : Array::uninitialized(DType::float64, x.shape());
  Inversion first = invert(wide_b, wide_x, width);
  if (x.dtype() != DType::float64) {
    overwrite(x, wide_x);
    first.residuals = quick_residuals(a_, wide_b, in_float64(x), width, workers(), {});
  }

  std::vector<Attempt> attempts(width, {.method = Method::direct, .note = first.note});
  const std::int64_t parts = Access::impl(a_.matrix).parts();
  for (std::int64_t index = 0; index < width; ++index) {
    Attempt& attempt = attempts[index];
    if (const double error = first.has_factors ? error_bound(a_, first.residuals[index], x.dtype()) : NAN;
        error <= settings_.rtol) {
      if (progress) progress(0, 1);
      attempt.iterations = 1;
      attempt.residual = first.residuals[index].relative;
      attempt.history = {1, a_.scaling ? error : attempt.residual};
      continue;
    }
    // Refinement starts from zero, and its first correction is at hand.
    const Array column = Array::zeros(x.dtype(), {parts * a_.matrix.n()});
    const auto inverse = [&](std::vector<double>& vector) {
      const Array solution = attempt.iterations == 1 ? Columns(wide_x, width, parts, index).read()
                                                     : Array::uninitialized(DType::float64, column.shape());
      if (attempt.iterations > 1) invert(borrowed(vector), solution, 1);
      vector = to_vector<double>(solution);
    };
    const Array rhs = Columns(b, width, parts, index).read();
    refine_by(first.has_factors ? Inverse(inverse) : Inverse(), a_, rhs, column,
              settings_.tolerance_for(rhs, nullptr), max_iter_, progress, attempt);
    if (attempt.status == Status::breakdown && first.has_zero_pivots) attempt.status = Status::singular;
    // No correction may lessen a nearly singular system's residual. Inverse iteration still wants that x.
    if (const Array plain = Columns(x, width, parts, index).read();
        attempt.status != Status::converged && norm_of(column) == 0 && std::isfinite(norm_of(plain))) {
      attempt.residual = residual_of(a_, rhs, plain).relative;
      continue;
    }
    Columns(x, width, parts, index).write(column);
  }
  return attempts;
}

Attempt Direct::solve(const Array& b, const Array& x0, const Array& x,
                      const Solver::Progress& progress) const {
  if (max_iter_ > 0) return solve_block(b, x, 1, progress).front();
  Attempt attempt{.method = Method::direct};
  overwrite(x, norm_of(b) > 0 ? in_float64(x0) : Array::zeros(DType::float64, x.shape()));
  refine(a_, b, x, settings_.tolerance_for(b, nullptr), 0, {}, attempt);
  return attempt;
}

}  // namespace plait::sparse
