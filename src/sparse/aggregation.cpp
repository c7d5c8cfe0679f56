#include "sparse/aggregation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <utility>

namespace plait::sparse {
namespace {

/// A coupling is strong if it is at least this share of the strongest in its row. An absolute threshold would
/// find none in a wide stencil.
constexpr double kStrength = 0.1;
/// A row this many times the usual length has no strong couplings, or it would make the next level dense.
constexpr std::int64_t kHub = 20;
constexpr int kLanczosSteps = 8;
/// So few steps fall short of the largest eigenvalue by a few percent.
constexpr double kLanczosMargin = 1.08;
constexpr std::int32_t kNone = -1;

/// Of a symmetric tridiagonal matrix, by bisection on the signs of its pivots. It lies below `bound`.
double largest_eigenvalue(std::span<const double> diagonal, std::span<const double> beside, double bound) {
  double low = 0;
  for (int halving = 0; halving < 20; ++halving) {
    const double middle = (low + bound) / 2;
    double pivot = middle - diagonal[0];
    for (std::size_t i = 1; i < diagonal.size() && pivot > 0; ++i)
      pivot = middle - diagonal[i] - beside[i - 1] * beside[i - 1] / pivot;
    (pivot > 0 ? bound : low) = middle;
  }
  return bound;
}

/// Lanczos's method, in the inner product that makes the scaled matrix symmetric.
double estimate_radius(const HostMatrix& a, std::span<const double> inverse_diagonal, double bound) {
  const std::int64_t n = a.rows();
  std::vector<double> v(n);
  std::vector<double> old(n);
  std::vector<double> product(n);
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): set-up must repeat
  double square = 0;
  for (std::int64_t i = 0; i < n; ++i) {
    const double noise = static_cast<double>(random()) / std::minstd_rand::max() - 0.5;
    v[i] = noise * std::sqrt(std::abs(inverse_diagonal[i]));
    square += noise * noise;
  }
  const double sign = std::copysign(1, inverse_diagonal[0]);
  std::vector<double> alphas;
  std::vector<double> betas;
  double beta = std::sqrt(square);
  while (alphas.size() < kLanczosSteps && beta > 1e-8) {
    for (double& element : v) element /= beta;
    multiply(a, v, product);
    const double alpha =
        alphas.emplace_back(sign * std::inner_product(v.begin(), v.end(), product.begin(), 0.0));
    square = 0;
    for (std::int64_t i = 0; i < n; ++i) {
      const double next = inverse_diagonal[i] * product[i] - alpha * v[i] - beta * old[i];
      old[i] = std::exchange(v[i], next);
      square += next * next / std::abs(inverse_diagonal[i]);
    }
    beta = betas.emplace_back(std::sqrt(square));
  }
  return alphas.empty() ? bound : std::min(bound, kLanczosMargin * largest_eigenvalue(alphas, betas, bound));
}

/// For each entry, whether it couples two unknowns strongly.
std::vector<bool> strong_couplings(const HostMatrix& a, std::span<const double> inverse_diagonal) {
  std::vector<double> scales(a.rows());
  std::ranges::transform(inverse_diagonal, scales.begin(),
                         [](double inverse) { return std::sqrt(std::abs(inverse)); });
  std::vector<bool> is_strong(a.entries());
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    const auto size = [&](std::int64_t at) {
      return a.columns[at] == row ? 0 : std::abs(a.values[at]) * scales[a.columns[at]];
    };
    if (std::ssize(a.pattern().row(row)) > kHub * (a.entries() / a.rows() + 1)) continue;
    double most = 0;
    for (std::int64_t at = a.starts[row]; at < a.starts[row + 1]; ++at) most = std::max(most, size(at));
    for (std::int64_t at = a.starts[row]; at < a.starts[row + 1]; ++at)
      is_strong[at] = size(at) > kStrength * most;
  }
  return is_strong;
}

struct Aggregates {
  std::vector<std::int32_t>
      of;  ///< Each unknown's; none if it has no strong coupling, and relaxation solves for it.
  std::int32_t count = 0;
};

Aggregates aggregate(const HostMatrix& a, const std::vector<bool>& is_strong) {
  Aggregates result{std::vector(a.rows(), kNone)};
  const auto for_each_neighbour = [&](std::int64_t row, const auto& visit) {
    for (std::int64_t at = a.starts[row]; at < a.starts[row + 1]; ++at) {
      if (is_strong[at]) visit(a.columns[at], std::abs(a.values[at]));
    }
  };
  // An unknown whose neighbours are all free starts an aggregate with them.
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    if (result.of[row] != kNone) continue;
    std::int64_t free = 0;
    std::int64_t taken = 0;
    for_each_neighbour(
        row, [&](std::int32_t other, double /*size*/) { ++(result.of[other] == kNone ? free : taken); });
    if (free == 0 || taken > 0) continue;
    for_each_neighbour(row, [&](std::int32_t other, double /*size*/) { result.of[other] = result.count; });
    result.of[row] = result.count++;
  }
  // The others join the one that they are coupled to most.
  const std::vector<std::int32_t> founders = result.of;
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    if (founders[row] != kNone) continue;
    double most = 0;
    for_each_neighbour(row, [&](std::int32_t other, double size) {
      if (founders[other] == kNone || size <= most) return;
      most = size;
      result.of[row] = founders[other];
    });
  }
  return result;
}

// The tentative prolongator copies each aggregate's value to its members. One damped Jacobi step smooths it,
// on the matrix whose weak couplings have been moved onto the diagonal.
HostMatrix prolongator(const HostMatrix& a, const Relaxation& relaxation, const std::vector<bool>& is_strong,
                       const Aggregates& aggregates, double damping) {
  HostMatrix p{aggregates.count};
  p.reserve(a.rows(), a.entries());
  std::vector<double> sums(aggregates.count);
  std::vector<std::int32_t> last_row(aggregates.count, kNone);
  for (std::int32_t row = 0; row < a.rows(); ++row) {
    const auto add = [&](std::int32_t unknown, double value) {
      const std::int32_t column = aggregates.of[unknown];
      if (column == kNone) return;
      if (std::exchange(last_row[column], row) != row) p.columns.push_back(column);
      sums[column] += value;
    };
    add(row, 1);
    const double scale = -damping * relaxation.inverse_diagonal[row];
    for (std::int64_t at = a.starts[row]; damping > 0 && at < a.starts[row + 1]; ++at)
      add(is_strong[at] ? a.columns[at] : row, scale * a.values[at]);
    const std::span columns = std::span(p.columns).subspan(p.starts.back());
    std::ranges::sort(columns);
    for (const std::int32_t column : columns) p.values.push_back(std::exchange(sums[column], 0));
    p.end_row();
  }
  return p;
}

/// The Galerkin product, unless it would cost far more than the matrix itself, or be much larger.
std::optional<Coarsening> project(const HostMatrix& a, HostMatrix p) {
  constexpr std::int64_t kMostWork = 40;  // for each entry; a 3-D mesh takes about 10
  const auto is_cheap = [&](const HostMatrix& left, const HostMatrix& right) {
    std::int64_t work = 0;
    for (const std::int32_t middle : left.columns) work += right.starts[middle + 1] - right.starts[middle];
    return work <= kMostWork * a.entries();
  };
  if (!is_cheap(a, p)) return std::nullopt;
  const HostMatrix half = multiply(a, p);
  HostMatrix r = transposed(p);
  if (!is_cheap(r, half)) return std::nullopt;
  HostMatrix coarse = multiply(r, half);
  if (coarse.entries() > 2 * a.entries()) return std::nullopt;
  return Coarsening{std::move(p), std::move(r), std::move(coarse)};
}

}  // namespace

Relaxation relaxation_of(const HostMatrix& a, bool is_symmetric) {
  Relaxation result{diagonal_of(a), 1};
  const bool is_definite = is_symmetric && has_one_sign(result.inverse_diagonal);
  for (std::int64_t row = 0; row < a.rows(); ++row) {
    double sum = 0;
    a.for_each_in(row, [&](std::int32_t /*column*/, double value) { sum += std::abs(value); });
    double& entry = result.inverse_diagonal[row];
    if (entry == 0) entry = sum > 0 ? sum : 1;
    result.radius = std::max(result.radius, sum / std::abs(entry));  // Gershgorin
    entry = 1 / entry;
  }
  // Where the diagonal dominates, the bound is 2 at most and nearly attained.
  if (is_definite && result.radius > 2 * kLanczosMargin)
    result.radius = estimate_radius(a, result.inverse_diagonal, result.radius);
  return result;
}

std::optional<Coarsening> coarsen(const HostMatrix& a, const Relaxation& relaxation) {
  const std::vector<bool> is_strong = strong_couplings(a, relaxation.inverse_diagonal);
  const Aggregates aggregates = aggregate(a, is_strong);
  if (aggregates.count == 0) return std::nullopt;
  // In a graph where everything is a few steps from everything, smoothing makes the next level dense. Without
  // it, no level can have more entries than the last.
  std::optional<Coarsening> smoothed =
      project(a, prolongator(a, relaxation, is_strong, aggregates, 4 / (3 * relaxation.radius)));
  return smoothed ? std::move(smoothed) : project(a, prolongator(a, relaxation, is_strong, aggregates, 0));
}

}  // namespace plait::sparse
