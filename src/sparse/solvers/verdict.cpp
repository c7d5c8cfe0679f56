#include "sparse/solvers/verdict.hpp"

#include <fmt/format.h>

#include <cmath>

#include "sparse/matrix/matrix.hpp"
#include "sparse/matrix/padded_rows.hpp"

namespace plait::sparse {
namespace {

/// A factorisation can afford to meet every row as closely as any might have to be met.
double doubt_in(const Scaling& scaling, DType dtype) {
  return std::min(scaling.contrast * scaling.spread, 1 / epsilon_of(dtype));
}

/// Decides what is held against the tolerance.
class Judge {
 public:
  Judge(const ScaledMatrix& a, const Array& b, Method method, double rtol)
      : a_(&a), packed_(&packed_of(a.matrix)), is_direct_(method == Method::direct), rtol_(rtol) {
    if (packed_->rows() == packed_->cols()) return;
    units_ = column_norms(*packed_);
    b_norm_ = norm_of(b);
    gradient_ = norm_of_gradient(to_vector<double>(b));
  }

  /// `correction` is the last one that x has had, if any.
  double error(const Residual& residual, const Array& x, const std::vector<double>* correction) const {
    if (packed_->rows() != packed_->cols()) {
      const double normal = quotient(norm_of_gradient(residual.vector), gradient_);
      // Rounding x may leave more than that, though a factorisation finds nothing to correct.
      return is_direct_ && correction != nullptr ? std::min(normal, step(x, *correction)) : normal;
    }
    const double error = std::max(residual.scaled, residual.relative_excess);
    if (!a_->scaling || !is_direct_) return error;  // an iteration has met its Criterion already

    const Scaling& scaling = *a_->scaling;
    const double doubt = doubt_in(scaling, x.dtype());
    // Rounding may hide that x is far off: in a stiff row, or where a huge x makes every row's rounding
    // large.
    const bool must_settle = scaling.contrast > stiff_contrast(x.dtype()) || residual.relative > rtol_;
    const double change = must_settle && correction != nullptr ? step(x, *correction) : 0;
    // A first correction is all of x, and must still count as a gain.
    return std::max({error, doubt * residual.scaled_excess,
                     change > most_uncertainty(x.dtype()) ? std::min(change, 0.25) : 0});
  }

 private:
  Extended norm_of_gradient(const std::vector<double>& residual) const {
    std::vector<Extended> product(packed_->cols());
    packed_->for_each_entry([&](std::int64_t row, std::int64_t column, Extended value) {
      product[column] += value * residual[row];
    });
    return norm_over(nullptr, packed_->cols(),
                     [&](std::int64_t j) { return units_[j] > 0 ? product[j] / units_[j] : 0; });
  }

  /// The size of a correction beside that of x, with the unknowns in like units.
  double step(const Array& x, const std::vector<double>& correction) const {
    const auto size = [&](const std::vector<double>& vector) {
      return norm_over(nullptr, x.size(), [&](std::int64_t j) -> Extended {
        if (!a_->scaling) return Extended{vector[j]} * units_[j];
        return a_->scaling->fixed[j] != 0 ? 0 : Extended{vector[j]} / a_->scaling->columns[j];
      });
    };
    // A fit is zero if b is orthogonal to the columns, and then b gives the scale.
    return quotient(size(correction), std::max(size(to_vector<double>(x)), b_norm_));
  }

  const ScaledMatrix* a_;
  const Packed* packed_;
  bool is_direct_;
  double rtol_;
  // For least squares: the norms of the columns, of A'b with each element over its column's, and of b.
  std::vector<double> units_;
  Extended gradient_ = 0;
  Extended b_norm_ = 0;
};

/// Returns the last residual.
Residual refine_in_place(const ScaledMatrix& a, const Array& b, const Array& x, double rtol,
                         std::int64_t most_iterations, const Corrector& correct, Attempt& attempt) {
  constexpr double kLeastRefinementGain = 0.5;
  const Judge judge(a, b, attempt.method, rtol);
  Residual residual = residual_of(a, b, x);
  double error = judge.error(residual, x, nullptr);
  const auto record = [&] {
    attempt.history.resize(attempt.iterations + 1, error);
    attempt.history.back() = error;
  };
  record();
  for (bool gains = true; gains && error > rtol && attempt.iterations < most_iterations; record()) {
    const std::vector<double> correction =
        correct(residual.vector, std::min(0.1, kLeastRefinementGain * rtol / error));
    std::vector<double> sum = to_vector<double>(x);
    std::ranges::transform(sum, correction, sum.begin(), std::plus());
    const Array rounded = to_array(x.dtype(), x.shape(), sum);
    Residual next = residual_of(a, b, rounded);
    const double next_error = judge.error(next, rounded, &correction);
    gains = next_error < kLeastRefinementGain * error;
    if (!(next_error < error) || !std::isfinite(whole_norm(share_of(a.matrix), norm_of(rounded)))) {
      gains = false;
      continue;
    }
    std::copy_n(static_cast<const std::byte*>(rounded.data()), x.size_bytes(),
                static_cast<std::byte*>(x.mutable_data()));
    residual = std::move(next);
    error = next_error;
  }
  attempt.residual = residual.relative;
  attempt.status = attempt.iterations < most_iterations ? Status::breakdown : Status::max_iter;
  if (error <= rtol) attempt.status = Status::converged;
  return residual;
}

/// A singular matrix can give an x so large that any residual would pass for its rounding.
constexpr double kMostRounding = 0.01;

}  // namespace

void refine(const ScaledMatrix& a, const Array& b, const Array& x, double rtol, std::int64_t most_iterations,
            const Corrector& correct, Attempt& attempt) {
  const Residual residual = refine_in_place(a, b, x, rtol, most_iterations, correct, attempt);
  if (attempt.status != Status::breakdown || x.dtype() != DType::float32 || a.matrix.m() != a.matrix.n() ||
      !(residual.scaled < kMostRounding))
    return;

  // No x in float32 may meet the tolerance. The rounding of one that does is then as good as any.
  const Array wide = Array::from(x.shape(), to_vector<double>(x));
  const double error = attempt.history.back();
  refine_in_place(a, b, wide, std::max(rtol, epsilon_of(DType::float32)), most_iterations, correct, attempt);
  const Array rounded = to_array(x.dtype(), x.shape(), to_vector<double>(wide));
  const Residual last = residual_of(a, b, rounded);
  // An x that underflows loses more than a rounding.
  if (attempt.status != Status::converged || last.scaled > last.rounding) {
    attempt.status = attempt.status == Status::converged ? Status::breakdown : attempt.status;
    attempt.residual = residual.relative;
    attempt.history.back() = error;
    return;
  }
  std::ranges::copy(rounded.values<float>(), x.mutable_values<float>().begin());
  attempt.residual = last.relative;
  attempt.note += fmt::format("{}the tolerance was met before x was rounded to float32",
                              attempt.note.empty() ? "" : "; ");
}

void refine_by(const Inverse& inverse, const ScaledMatrix& a, const Array& b, const Array& x, double rtol,
               std::int64_t most_iterations, const Solver::Progress& progress, Attempt& attempt) {
  // Of a right-hand side or of a solution, in the equilibrated system.
  const auto scaled_norm = [&](const std::vector<double>& vector, bool is_rhs) {
    return norm_over(nullptr, std::ssize(vector), [&](std::int64_t i) -> Extended {
      if (!a.scaling) return vector[i];
      return is_rhs ? Extended{vector[i]} * a.scaling->rows[i] : Extended{vector[i]} / a.scaling->columns[i];
    });
  };
  Extended growth = 0;
  const auto correct = [&](std::vector<double> vector, double /*reduction*/) {
    if (progress) progress(attempt.iterations, attempt.history.back());
    ++attempt.iterations;
    const Extended before = scaled_norm(vector, true);
    inverse(vector);
    growth = std::max(scaled_norm(vector, false) / before, growth);
    return vector;
  };
  refine(a, b, x, rtol, inverse ? most_iterations : 0, correct, attempt);
  if (attempt.status != Status::converged && !inverse) attempt.status = Status::singular;
  if (attempt.status != Status::breakdown) return;
  // The growth bounds the condition number from below.
  const Extended magnitude = a.scaling ? 1 : magnitude_of(packed_of(a.matrix), nullptr);
  if (!(growth * magnitude * epsilon_of(x.dtype()) < 0.01)) attempt.status = Status::singular;
}

double error_bound(const ScaledMatrix& a, const Residual& quick, DType dtype) {
  const double scaled = quick.scaled + 2 * quick.rounding;
  if (scaled == 0) return NAN;  // b is zero, and takes no iteration
  if (!a.scaling || std::isnan(scaled)) return scaled;
  if (a.scaling->contrast > stiff_contrast(dtype) || std::isnan(quick.relative)) return NAN;
  return std::max(
      {scaled, quick.relative, quick.relative_excess, doubt_in(*a.scaling, dtype) * quick.scaled_excess});
}

bool is_rounding_error(const ScaledMatrix& a, Method method, const Residual& residual, double rtol) {
  if (a.matrix.m() != a.matrix.n()) return false;
  // A factorisation, refined in extended precision, may still gain a few times on an iterative method.
  if (method != Method::direct && residual.scaled <= 10 * rtol) return false;
  return residual.scaled < kMostRounding && residual.scaled <= residual.rounding;
}

long double magnitude_of(const Packed& a, const Share* share) {
  if (share != nullptr) {
    const Extended blocks = std::ranges::max(share->ranks->all_gather(magnitude_of(a, nullptr)));
    return blocks + whole_norm(share, magnitude_of(share->border, nullptr));
  }
  std::vector<double> rows(a.rows() + 1);
  std::vector<double> columns(a.cols() + 1);
  for_each_row(a, nullptr, Workers(1), [&](const PaddedRow& row) {
    double sum = 0;
    row.for_each([&](std::int32_t column, double value) {
      sum += std::abs(value);
      columns[column] += std::abs(value);
    });
    rows[row.index] = sum;
  });
  return std::sqrt(static_cast<Extended>(std::ranges::max(rows)) * std::ranges::max(columns));
}

}  // namespace plait::sparse
