// A V-cycle with Chebyshev smoothing, which needs only products, and so runs in parallel on any device.
#include <fmt/format.h>

#include <numbers>

#include "graph/front_end.hpp"
#include "sparse/aggregation.hpp"
#include "sparse/dense.hpp"
#include "sparse/preconditioner.hpp"

namespace plait::sparse {
namespace {

/// A level this small is inverted outright.
constexpr std::int64_t kCoarsest = 200;
constexpr std::size_t kMostLevels = 30;
constexpr int kSweeps = 2;
/// The smoother damps the eigenvalues from the radius down to this share of it, and leaves the rest to
/// coarser levels.
constexpr double kSmoothedShare = 0.125;

/// A matrix whose slots are one of the preconditioner's arrays.
struct Held {
  std::shared_ptr<const ops::SlicedPattern> pattern;
  std::size_t slots = 0;
};

struct Level {
  Held matrix;
  std::size_t scaling = 0;  // the inverse of the diagonal, over the radius
  // To and from the next level. The last has neither.
  Held restriction{};
  Held prolongation{};
};

struct Hierarchy {
  std::vector<Level> levels;
  std::optional<std::size_t> inverse;  // of the matrix below the last level

  Value cycle(std::span<const Value> arrays, const Value& b, std::size_t depth = 0) const {
    const graph::Label label(b.script().graph(), fmt::format("amg level {}", depth));
    if (depth == levels.size()) return matmul(arrays[*inverse], b);
    const Level& level = levels[depth];
    const auto times = [&](const Held& matrix, const Value& x) {
      return x.with(multiply(x.program(), matrix.pattern, arrays[matrix.slots].tensor(), x.tensor()));
    };
    // Jacobi steps whose dampings are the inverses of the roots of a Chebyshev polynomial.
    const auto step = [&](int sweep, const Value& residual) {
      const double angle = std::numbers::pi * (sweep + 0.5) / kSweeps;
      const double root = (1 + kSmoothedShare + (1 - kSmoothedShare) * std::cos(angle)) / 2;
      return b.number(1 / root) * (arrays[level.scaling] * residual);
    };

    Value x = step(0, b);
    for (int sweep = 1; sweep < kSweeps; ++sweep) x = x + step(sweep, b - times(level.matrix, x));
    if (level.restriction.pattern != nullptr) {
      const Value coarse = times(level.restriction, b - times(level.matrix, x));
      x = x + times(level.prolongation, cycle(arrays, coarse, depth + 1));
    }
    for (int sweep = kSweeps - 1; sweep >= 0; --sweep) x = x + step(sweep, b - times(level.matrix, x));
    return x;
  }
};

}  // namespace

Preconditioner multigrid(const Packed& a) {
  std::vector<Array> arrays;
  const auto keep = [&](Array array) {
    arrays.push_back(std::move(array));
    return arrays.size() - 1;
  };
  const auto hold = [&](const Packed& matrix) { return Held{matrix.pattern, keep(matrix.slots)}; };

  Hierarchy hierarchy;
  HostMatrix host = unpack(a);
  const bool symmetric = is_symmetric(host, symmetry_tolerance(a.dtype()));
  std::int64_t entries = 0;
  while (true) {
    entries += host.entries();
    if (host.rows() <= kCoarsest) {
      hierarchy.inverse =
          keep(to_array(a.dtype(), {host.rows(), host.rows()}, pseudo_inverse(host, a.dtype())));
      break;
    }
    Relaxation relaxation = relaxation_of(host, symmetric);
    std::optional<Coarsening> next =
        hierarchy.levels.size() < kMostLevels ? coarsen(host, relaxation) : std::nullopt;
    for (double& inverse : relaxation.inverse_diagonal) inverse /= relaxation.radius;
    const Held matrix = hold(hierarchy.levels.empty() ? a : pack(host, a.dtype()));
    Level& level = hierarchy.levels.emplace_back(
        Level{matrix, keep(to_array(a.dtype(), {host.rows()}, relaxation.inverse_diagonal))});
    if (!next) break;
    level.restriction = hold(pack(next->restriction, a.dtype()));
    level.prolongation = hold(pack(next->prolongation, a.dtype()));
    host = std::move(next->matrix);
  }

  const std::string note = fmt::format(
      "{} levels, with {:.2f} times the matrix's entries",
      hierarchy.levels.size() + (hierarchy.inverse ? 1 : 0),
      static_cast<double>(entries) / static_cast<double>(std::max<std::int64_t>(1, a.pattern->entries)));
  return {arrays,
          [hierarchy](std::span<const Value> values, const Value& r) { return hierarchy.cycle(values, r); },
          true, note};
}

}  // namespace plait::sparse
