#include "sparse/multigrid/relaxation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sparse/matrix/precision.hpp"
#include "sparse/matrix/small_blocks.hpp"

namespace plait::sparse {
namespace {

constexpr int kLanczosSteps = 8;
/// So few steps fall short of the largest eigenvalue by a few percent.
constexpr double kLanczosMargin = 1.08;

/// Gauss-Jordan elimination in place. A pivot that has cancelled gives way to the diagonal entry that it was.
void invert(auto size, double* block, const double* diagonal) {
  for (int k = 0; k < size; ++k) {
    double* const row = block + k * size;
    const double inverse = 1 / (std::abs(row[k]) > 1e-10 * std::abs(diagonal[k]) ? row[k] : diagonal[k]);
    row[k] = 1;
    for (int j = 0; j < size; ++j) row[j] *= inverse;
    for (int i = 0; i < size; ++i) {
      if (i == k) continue;
      const double factor = std::exchange(block[i * size + k], 0);
      for (int j = 0; j < size; ++j) block[i * size + j] -= factor * row[j];
    }
  }
}

/// Gershgorin's bound on the radius.
double bound_for_blocks(const HostMatrix& a, const HostMatrix& inverse) {
  const int size = a.height;
  Block product(size, size);
  std::vector<double> sums(a.rows() * size);
  for (std::int64_t node = 0; node < a.rows(); ++node) {
    for (std::int64_t at = a.starts[node]; at < a.starts[node + 1]; ++at) {
      product.clear();
      add_product(size, size, size, inverse.block(node), a.block(at), product.data());
      for (int i = 0; i < size * size; ++i) sums[node * size + i / size] += std::abs(product[i]);
    }
  }
  return sums.empty() ? 1 : std::ranges::max(sums);
}

/// The eigenvalue of a symmetric tridiagonal matrix that has `index` below it, by bisection on the signs of
/// the pivots.
double eigenvalue(std::span<const double> diagonal, std::span<const double> beside, std::size_t index) {
  double low = 0;
  double high = std::ranges::max(diagonal) + 2 * std::ranges::max(beside);
  for (int halving = 0; halving < 24; ++halving) {
    const double middle = (low + high) / 2;
    std::size_t below = 0;
    double pivot = 1;
    for (std::size_t i = 0; i < diagonal.size(); ++i) {
      pivot = diagonal[i] - middle - (i > 0 ? beside[i - 1] * beside[i - 1] / pivot : 0);
      below += pivot < 0 ? 1 : 0;
    }
    (below > index ? high : low) = middle;
  }
  return high;
}

}  // namespace

Relaxation::Relaxation(const Distributed& a, bool is_symmetric, const Workers& workers)
    : inverse(a.rows.without_rows()), diagonal(a.rows.rows() * a.rows.height), sums(diagonal.size()) {
  const HostMatrix& rows = a.rows;
  inverse.cols = rows.rows();
  inverse.starts.resize(rows.rows() + 1);
  std::iota(inverse.starts.begin(), inverse.starts.end(), 0);
  inverse.resize(rows.rows());
  std::iota(inverse.columns.begin(), inverse.columns.end(), 0);
  workers.share(rows.rows(), [&](int /*part*/, std::int64_t first, std::int64_t end) {
    with_extent(rows.height, [&, offset = a.columns->offset()](auto size) {
      Block totals(size, One());
      for (std::int64_t node = first; node < end; ++node) {
        totals.clear();
        std::int64_t own = -1;
        for (std::int64_t at = rows.starts[node]; at < rows.starts[node + 1]; ++at) {
          own = rows.columns[at] == node + offset ? at : own;
          for (int i = 0; i < size; ++i) {
            for (int j = 0; j < size; ++j) totals[i] += std::abs(rows.values[(at * size + i) * size + j]);
          }
        }
        double* const block = &inverse.values[node * size * size];
        for (int i = 0; i < size * size; ++i) block[i] = own >= 0 ? rows.values[own * size * size + i] : 0;
        for (int i = 0; i < size; ++i) {
          double& entry = block[i * size + i];
          if (entry == 0) entry = totals[i] > 0 ? totals[i] : std::copysign(1, block[0]);
          diagonal[node * size + i] = entry;
          sums[node * size + i] = totals[i];
        }
        invert(size, block, &diagonal[node * size]);
      }
    });
  });

  const Distribution& all = a.columns->distribution();
  bool is_positive = true;
  bool is_negative = true;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    if (sums[i] == 0) continue;
    (diagonal[i] > 0 ? is_negative : is_positive) = false;
    radius = std::max(radius, sums[i] / std::abs(diagonal[i]));  // Gershgorin
  }
  const bool is_definite = is_symmetric && (all.all(is_positive) || all.all(is_negative));
  if (rows.height > 1) radius = is_definite ? HUGE_VAL : std::max(1.0, bound_for_blocks(rows, inverse));
  radius = all.max(radius);
  // Where the diagonal dominates, the bound is 2 at most and nearly attained.
  if (is_definite && radius > 2 * kLanczosMargin)
    radius = std::clamp(kLanczosMargin * extreme_eigenvalues(a, *this, kLanczosSteps, workers).second, 1.0,
                        radius);
}

// Lanczos's method, in the inner product that makes the product symmetric.
std::pair<double, double> extreme_eigenvalues(const Distributed& a, const Relaxation& relaxation, int steps,
                                              const Workers& workers) {
  const std::int64_t n = std::ssize(relaxation.diagonal);
  const auto dot = [&](const std::vector<double>& x, const std::vector<double>& y) {
    return a.columns->distribution().sum(std::transform_reduce(x.begin(), x.end(), y.begin(), 0.0));
  };
  std::vector<double> r = noise(n);
  for (std::int64_t i = 0; i < n; ++i)
    r[i] *= relaxation.sums[i] > 0 ? std::sqrt(std::abs(relaxation.diagonal[i])) : 0;
  std::vector<double> old(n);
  std::vector<double> z(n);
  std::vector<double> product(n);
  std::vector<double> alphas;
  std::vector<double> betas{0};
  for (double last = 1; std::ssize(alphas) < steps;) {
    multiply(relaxation.inverse, r, z, workers);
    const double square = dot(r, z);
    const double beta = std::sqrt(std::abs(square));
    if (!(beta > 1e-8)) break;
    if (!alphas.empty()) betas.insert(betas.end() - 1, beta);
    if (a.columns->distribution().ranks() == nullptr) {
      multiply(a.rows, z, product, workers);
    } else {
      multiply(a.rows, a.columns->extended(z, a.rows.width), product, workers);
    }
    const double alpha = alphas.emplace_back(dot(z, product) / square);
    for (std::int64_t i = 0; i < n; ++i)
      old[i] = (product[i] - alpha * r[i]) * (1 / beta) - beta / last * old[i];
    std::swap(old, r);
    last = beta;
  }
  if (alphas.empty()) return {1, 1};
  return {eigenvalue(alphas, betas, 0), eigenvalue(alphas, betas, alphas.size() - 1)};
}

}  // namespace plait::sparse
