#include "sparse/preconditioners/aggregation.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <utility>

#include "sparse/matrix/precision.hpp"
#include "sparse/matrix/row_sums.hpp"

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
double estimate_radius(const HostMatrix& a, std::span<const double> inverse_diagonal, double bound,
                       const Workers& workers) {
  const std::int64_t n = a.rows();
  std::vector<double> v = noise(n);
  std::vector<double> old(n);
  std::vector<double> product(n);
  double square = 0;
  for (std::int64_t i = 0; i < n; ++i) {
    square += v[i] * v[i];
    v[i] *= std::sqrt(std::abs(inverse_diagonal[i]));
  }
  const double sign = std::copysign(1, inverse_diagonal[0]);
  std::vector<double> alphas;
  std::vector<double> betas;
  double beta = std::sqrt(square);
  while (alphas.size() < kLanczosSteps && beta > 1e-8) {
    for (double& element : v) element /= beta;
    multiply(a, v, product, workers);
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
using Strengths = std::vector<std::uint8_t>;

Strengths strong_couplings(const HostMatrix& a, std::span<const double> inverse_diagonal,
                           const Workers& workers) {
  std::vector<double> scales(a.rows());
  std::ranges::transform(inverse_diagonal, scales.begin(),
                         [](double inverse) { return std::sqrt(std::abs(inverse)); });
  const std::int64_t longest = kHub * (a.entries() / a.rows() + 1);
  Strengths is_strong(a.entries());
  workers.share(a.rows(), [&](int /*part*/, std::int64_t first, std::int64_t end) {
    for (std::int64_t row = first; row < end; ++row) {
      if (std::ssize(a.pattern().row(row)) > longest) continue;
      const auto size = [&, scales = scales.data()](std::int32_t column, double value) {
        return column == row ? 0 : std::abs(value) * scales[column];
      };
      double most = 0;
      a.for_each_in(row,
                    [&](std::int32_t column, double value) { most = std::max(most, size(column, value)); });
      std::uint8_t* flag = is_strong.data() + a.starts[row];
      a.for_each_in(row, [&](std::int32_t column, double value) {
        *flag++ = size(column, value) > kStrength * most ? 1 : 0;
      });
    }
  });
  return is_strong;
}

Aggregates aggregate(const HostMatrix& a, const Strengths& is_strong) {
  Aggregates result{std::vector(a.rows(), kNone)};
  const auto for_each_neighbour = [&](std::int64_t row, const auto& visit) {
    for (std::int64_t at = a.starts[row]; at < a.starts[row + 1]; ++at) {
      if (is_strong[at] != 0) visit(a.columns[at], std::abs(a.values[at]));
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
HostMatrix prolongator(const HostMatrix& a, const Relaxation& relaxation, const Strengths& is_strong,
                       const Aggregates& aggregates, double damping, const Workers& workers) {
  std::vector<HostMatrix> parts(workers.parts_of(a.rows()));
  workers.share(a.rows(), [&](int part, std::int64_t first, std::int64_t end) {
    // The first part has room for all, since it becomes the whole.
    HostMatrix p{aggregates.count};
    p.reserve(end - first, part == 0 ? a.entries() : a.starts[end] - a.starts[first]);
    RowSums sums(aggregates.count);
    const auto add = [&](std::int64_t unknown, double value) {
      if (aggregates.of[unknown] != kNone) sums.add(aggregates.of[unknown], value);
    };
    for (std::int64_t row = first; row < end; ++row) {
      const double scale = -damping * relaxation.inverse_diagonal[row];
      double own = 1;
      for (std::int64_t at = a.starts[row]; damping > 0 && at < a.starts[row + 1]; ++at) {
        if (is_strong[at] != 0) {
          add(a.columns[at], scale * a.values[at]);
        } else {
          own += scale * a.values[at];
        }
      }
      add(row, own);
      sums.append_to(p);
    }
    parts[part] = std::move(p);
  });
  return stacked(std::move(parts));
}

/// The Galerkin product, unless it would cost far more than the matrix itself, or be much larger. Each row of
/// RA is multiplied by P while it is in the cache, and never stored.
std::optional<Coarsening> project(const HostMatrix& a, HostMatrix p, const Workers& workers) {
  const std::int64_t most_work = 80 * a.entries();  // a 3-D mesh takes about 10 for each entry
  const std::int64_t most_entries = 2 * a.entries();
  HostMatrix r = transposed(p);
  std::vector<HostMatrix> parts(workers.parts_of(r.rows()));
  std::atomic<std::int64_t> all_work = 0;
  std::atomic<std::int64_t> all_entries = 0;
  workers.share(r.rows(), [&](int part, std::int64_t first, std::int64_t end) {
    HostMatrix coarse{p.cols};
    coarse.reserve(end - first, part == 0 ? a.entries() : a.entries() / std::ssize(parts));
    RowSums half(a.cols);
    RowSums whole(p.cols);
    std::int64_t work = 0;
    for (std::int64_t row = first; row < end && work <= most_work && coarse.entries() <= most_entries;
         ++row) {
      r.for_each_in(row, [&](std::int32_t fine, double weight) { work += half.add_row(weight, a, fine); });
      half.drain([&](std::int32_t fine, double sum) { work += whole.add_row(sum, p, fine); });
      whole.append_to(coarse);
    }
    all_work += work;
    all_entries += coarse.entries();
    parts[part] = std::move(coarse);
  });
  if (all_work > most_work || all_entries > most_entries) return std::nullopt;
  return Coarsening{std::move(p), std::move(r), stacked(std::move(parts))};
}

}  // namespace

Relaxation relaxation_of(const HostMatrix& a, bool is_symmetric, const Workers& workers) {
  std::vector<double> diagonal(a.rows());
  Relaxation result{diagonal, 1};
  std::vector<double> bounds(workers.parts_of(a.rows()));
  workers.share(a.rows(), [&](int part, std::int64_t first, std::int64_t end) {
    double bound = 1;
    for (std::int64_t row = first; row < end; ++row) {
      double sum = 0;
      double entry = 0;
      a.for_each_in(row, [&](std::int32_t column, double value) {
        sum += std::abs(value);
        entry = column == row ? value : entry;
      });
      diagonal[row] = entry;
      if (entry == 0) entry = sum > 0 ? sum : 1;
      bound = std::max(bound, sum / std::abs(entry));  // Gershgorin
      result.inverse_diagonal[row] = 1 / entry;
    }
    bounds[part] = bound;
  });
  result.radius = std::ranges::max(bounds);
  const bool is_definite = is_symmetric && has_one_sign(diagonal);
  // Where the diagonal dominates, the bound is 2 at most and nearly attained.
  if (is_definite && result.radius > 2 * kLanczosMargin)
    result.radius = estimate_radius(a, result.inverse_diagonal, result.radius, workers);
  return result;
}

Aggregates aggregates_of(const HostMatrix& a, const Workers& workers) {
  if (a.rows() == 0) return {};
  return aggregate(a, strong_couplings(a, relaxation_of(a, false, workers).inverse_diagonal, workers));
}

std::optional<Coarsening> coarsen(const HostMatrix& a, const Relaxation& relaxation, const Workers& workers) {
  const Strengths is_strong = strong_couplings(a, relaxation.inverse_diagonal, workers);
  const Aggregates aggregates = aggregate(a, is_strong);
  if (aggregates.count == 0) return std::nullopt;
  // In a graph where everything is a few steps from everything, smoothing makes the next level dense. Without
  // it, no level can have more entries than the last.
  const auto damped = [&](double damping) {
    return project(a, prolongator(a, relaxation, is_strong, aggregates, damping, workers), workers);
  };
  std::optional<Coarsening> smoothed = damped(4 / (3 * relaxation.radius));
  return smoothed ? std::move(smoothed) : damped(0);
}

}  // namespace plait::sparse
