#include "sparse/solvers/verdict.hpp"

#include <cmath>

#include "sparse/matrix/matrix.hpp"

namespace plait::sparse {
namespace {

/// Extended precision, with the range to square any double.
using Wide = long double;

/// A residual of at most this many epsilons of its row's terms is their rounding error. That is twice what a
/// Criterion allows, so that a device's own errors in its residual do not overturn its verdict.
constexpr double kRoundingMargin = 8;

double quotient(Wide top, Wide bottom) { return top == 0 ? 0 : static_cast<double>(top / bottom); }

/// The 2-norm over all ranks of a vector whose own elements are `element(i)`.
template <class Element>
Wide norm_over(const Share* share, std::int64_t length, const Element& element) {
  Wide squares = 0;
  for (std::int64_t i = 0; i < length; ++i) {
    const Wide value = element(i);
    squares += value * value;
  }
  return whole_norm(share, std::sqrt(squares));
}

/// Calls `visit(row, value, x[column])` for each entry of the rank's rows.
template <class Visit>
void for_each_term(const Matrix& a, const std::vector<double>& x, const Visit& visit) {
  packed_of(a).for_each_entry(
      [&](std::int64_t row, std::int64_t column, double value) { visit(row, value, x[column]); });
  if (const Share* share = share_of(a)) share->for_each_term(x, visit);
}

/// The norm of the equilibrated b, once the values that some rows fix have been moved into the other rows.
Wide scaled_load(const ScaledMatrix& a, const std::vector<double>& b) {
  const Scaling& scaling = *a.scaling;
  std::vector<double> fixed_values(b.size());
  std::ranges::transform(scaling.fixed, b, fixed_values.begin(), std::multiplies());
  std::vector<double> load(b.size());
  if (whole_norm(share_of(a.matrix), norm_of(borrowed(fixed_values))) > 0)
    for_each_term(a.matrix, fixed_values,
                  [&](std::int64_t row, double value, double x) { load[row] += std::abs(value * x); });
  return norm_over(share_of(a.matrix), std::ssize(b), [&](std::int64_t i) {
    return scaling.fixed[i] != 0 ? 0 : Wide{scaling.rows[i]} * (std::abs(b[i]) + load[i]);
  });
}

/// Decides what is held against the tolerance.
class Judge {
 public:
  Judge(const ScaledMatrix& a, const Array& b, Method method)
      : a_(&a), packed_(&packed_of(a.matrix)), is_direct_(method == Method::direct) {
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

    // A factorisation can afford to meet every row as closely as any might have to be met.
    const Scaling& scaling = *a_->scaling;
    const double doubt = std::min(scaling.contrast * scaling.spread, 1 / epsilon_of(x.dtype()));
    const bool is_stiff = scaling.contrast > stiff_contrast(x.dtype()) && correction != nullptr;
    const double change = is_stiff ? step(x, *correction) : 0;
    return std::max(
        {error, doubt * residual.scaled_excess, change > most_uncertainty(x.dtype()) ? change : 0});
  }

 private:
  Wide norm_of_gradient(const std::vector<double>& residual) const {
    std::vector<Wide> product(packed_->cols());
    packed_->for_each_entry(
        [&](std::int64_t row, std::int64_t column, Wide value) { product[column] += value * residual[row]; });
    return norm_over(nullptr, packed_->cols(),
                     [&](std::int64_t j) { return units_[j] > 0 ? product[j] / units_[j] : 0; });
  }

  /// The size of a correction beside that of x, with the unknowns in like units.
  double step(const Array& x, const std::vector<double>& correction) const {
    const auto size = [&](const std::vector<double>& vector) {
      return norm_over(nullptr, x.size(), [&](std::int64_t j) -> Wide {
        if (!a_->scaling) return Wide{vector[j]} * units_[j];
        return a_->scaling->fixed[j] != 0 ? 0 : Wide{vector[j]} / a_->scaling->columns[j];
      });
    };
    // A fit is zero if b is orthogonal to the columns, and then b gives the scale.
    return quotient(size(correction), std::max(size(to_vector<double>(x)), b_norm_));
  }

  const ScaledMatrix* a_;
  const Packed* packed_;
  bool is_direct_;
  // For least squares: the norms of the columns, of A'b with each element over its column's, and of b.
  std::vector<double> units_;
  Wide gradient_ = 0;
  Wide b_norm_ = 0;
};

}  // namespace

Residual residual_of(const ScaledMatrix& a, const Array& rhs, const Array& x) {
  const Share* share = share_of(a.matrix);
  const std::vector<double> b = to_vector<double>(rhs);
  std::vector<Wide> r(b.begin(), b.end());
  std::vector<double> terms(b.size());
  for_each_term(a.matrix, to_vector<double>(x), [&](std::int64_t row, double value, double element) {
    r[row] -= Wide{value} * element;
    terms[row] += std::abs(value * element);
  });

  const double epsilon = epsilon_of(x.dtype());
  const auto norm = [&](const auto& element) { return norm_over(share, std::ssize(b), element); };
  const Wide b_norm = norm([&](std::int64_t i) { return b[i]; });
  const double relative = quotient(norm([&](std::int64_t i) { return r[i]; }), b_norm);
  if (!a.scaling) {
    const double rounding = epsilon * quotient(norm([&](std::int64_t i) { return terms[i]; }), b_norm);
    return {{r.begin(), r.end()}, relative, relative, relative, relative, rounding};
  }

  const Wide load = scaled_load(a, b);
  const auto scaled = [&](const auto& element) {
    return static_cast<double>(norm([&](std::int64_t i) {
      return quotient(element(i), std::max<Wide>(load / a.scaling->rows[i], std::abs(b[i])));
    }));
  };
  const auto excess = [&](std::int64_t i) {
    return std::abs(r[i]) <= kRoundingMargin * epsilon * (terms[i] + std::abs(b[i])) ? 0 : r[i];
  };
  return {{r.begin(), r.end()},
          relative,
          scaled([&](std::int64_t i) { return r[i]; }),
          quotient(norm(excess), b_norm),
          scaled(excess),
          epsilon * scaled([&](std::int64_t i) { return terms[i]; })};
}

void refine(const ScaledMatrix& a, const Array& b, const Array& x, double rtol, std::int64_t most_iterations,
            const Corrector& correct, Attempt& attempt) {
  constexpr double kLeastGain = 0.5;
  const Judge judge(a, b, attempt.method);
  Residual residual = residual_of(a, b, x);
  double error = judge.error(residual, x, nullptr);
  const auto record = [&] {
    attempt.history.resize(attempt.iterations + 1, error);
    attempt.history.back() = error;
  };
  record();
  for (bool gains = true; gains && error > rtol && attempt.iterations < most_iterations; record()) {
    const std::vector<double> correction = correct(residual.vector, std::min(0.1, kLeastGain * rtol / error));
    std::vector<double> sum = to_vector<double>(x);
    std::ranges::transform(sum, correction, sum.begin(), std::plus());
    const Array rounded = to_array(x.dtype(), x.shape(), sum);
    Residual next = residual_of(a, b, rounded);
    const double next_error = judge.error(next, rounded, &correction);
    gains = next_error < kLeastGain * error;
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
}

bool is_rounding_error(const ScaledMatrix& a, Method method, const Residual& residual, double rtol) {
  if (a.matrix.m() != a.matrix.n()) return false;
  // A factorisation, refined in extended precision, may still gain a few times on an iterative method.
  if (method != Method::direct && residual.scaled <= 10 * rtol) return false;
  // A singular matrix can give an x so large that any residual would pass.
  return residual.scaled < 0.01 && residual.scaled <= residual.rounding;
}

long double magnitude_of(const Packed& a, const Share* share) {
  if (share != nullptr) {
    const Wide blocks = std::ranges::max(share->ranks->all_gather(magnitude_of(a, nullptr)));
    return blocks + whole_norm(share, magnitude_of(share->border, nullptr));
  }
  std::vector<double> rows(a.rows() + 1);
  std::vector<double> columns(a.cols() + 1);
  a.for_each_entry([&](std::int64_t row, std::int64_t column, double value) {
    rows[row] += std::abs(value);
    columns[column] += std::abs(value);
  });
  return std::sqrt(static_cast<Wide>(std::ranges::max(rows)) * std::ranges::max(columns));
}

}  // namespace plait::sparse
