#include "sparse/solvers/least_squares.hpp"

#include "sparse/solvers/qr.hpp"

namespace plait::sparse {
namespace {

/// The normal equations then lose at most half of float64's digits, which one refinement brings back.
constexpr double kWorstNormalCondition = 1e8;

/// An inverse stretches `noise` to about this share of its own norm, since noise has as much of any
/// direction.
constexpr double kNoiseShare = 0.25;

std::vector<double> scaled(std::vector<double> vector, const std::vector<double>& scales) {
  std::ranges::transform(vector, scales, vector.begin(), std::multiplies());
  return vector;
}

std::vector<double> times(const HostMatrix& a, const std::vector<double>& x) {
  std::vector<double> y(a.rows());
  for (std::int64_t row = 0; row < a.rows(); ++row)
    a.for_each_in(row, [&](std::int64_t column, double value) { y[row] += value * x[column]; });
  return y;
}

}  // namespace

Tall::Tall(const Packed& a) : matrix(unpack(a)), is_transposed(a.rows() < a.cols()) {
  if (is_transposed) matrix = transposed(matrix);
  std::vector<long double> squares(matrix.cols);
  for (std::int64_t at = 0; at < matrix.entries(); ++at)
    squares[matrix.columns[at]] += static_cast<long double>(matrix.values[at]) * matrix.values[at];
  for (const long double sum : squares)
    scales.push_back(inverse_power_of_two(static_cast<double>(std::sqrt(sum))));
  scale_columns(matrix, scales);
}

Inverse by_normal_equations(const Tall& tall, const HostMatrix& normal, const Ordering& ordering) {
  const Inverse inverse = cholesky(normal, ordering);
  if (!inverse) return {};
  std::vector<double> probe = noise(normal.rows());
  inverse(probe);
  if (!(norm_of(borrowed(probe)) <= kNoiseShare * kWorstNormalCondition)) return {};
  if (tall.is_transposed) {
    return [inverse, a = tall.matrix, scales = tall.scales](std::vector<double>& vector) {
      vector = scaled(std::move(vector), scales);
      inverse(vector);
      vector = times(a, vector);
    };
  }
  return [inverse, at = transposed(tall.matrix), scales = tall.scales](std::vector<double>& vector) {
    vector = times(at, vector);
    inverse(vector);
    vector = scaled(std::move(vector), scales);
  };
}

Inverse by_qr(const Tall& tall, const Ordering& ordering) {
  const auto qr = std::make_shared<const Qr>(tall.matrix, ordering);
  // Each row's rounding errors are in proportion to its own entries, so a heavy row lowers no rank. The
  // threshold is NumPy's, but for the margin that factors without column pivots need.
  const double threshold =
      static_cast<double>(std::max<std::int64_t>(64, tall.matrix.rows())) * epsilon_of(DType::float64);
  const std::vector<double> probe = qr->solve(scaled(noise(tall.matrix.rows()), row_scales(tall.matrix)));
  if (!(norm_of(borrowed(probe)) * threshold < kNoiseShare)) return {};
  return [qr, scales = tall.scales, is_transposed = tall.is_transposed](std::vector<double>& vector) {
    vector = is_transposed ? qr->solve_transposed(scaled(std::move(vector), scales))
                           : scaled(qr->solve(std::move(vector)), scales);
  };
}

}  // namespace plait::sparse
