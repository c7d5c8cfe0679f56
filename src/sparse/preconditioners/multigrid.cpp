// A V-cycle with Chebyshev smoothing, which needs only products, and so runs in parallel on any device.
#include <fmt/format.h>

#include <numbers>

#include "graph/front_end.hpp"
#include "sparse/preconditioners/aggregation.hpp"
#include "sparse/preconditioners/dense.hpp"
#include "sparse/preconditioners/preconditioner.hpp"

namespace plait::sparse {
namespace {

/// A level this small is inverted outright.
constexpr std::int64_t kCoarsest = 200;
constexpr std::size_t kMostLevels = 30;
constexpr int kSweeps = 2;
/// The smoother damps the eigenvalues from the radius down to this share of it, and leaves the rest to
/// coarser levels.
constexpr double kSmoothedShare = 0.125;

/// Rounding to float32 costs a cycle about the root of the condition number times 1e-7, in the energy norm.
constexpr double kWorstRoundedCondition = 1e9;
/// The elements of a cycle's vectors are residuals, as small as 1e-20, over the diagonal.
constexpr double kWidestRoundedScale = 1e15;

struct Level {
  HeldMatrix matrix;
  std::size_t scaling = 0;  // the inverse of the diagonal, over the radius
  // To and from the next level. The last has neither.
  HeldMatrix restriction{};
  HeldMatrix prolongation{};
};

Value as_type(const Value& x, DType dtype) { return x.with(graph::as_type(x.program(), x.tensor(), dtype)); }

struct Hierarchy {
  std::vector<Level> levels;
  std::optional<std::size_t> inverse;  // of the matrix below the last level
  DType dtype = DType::float64;        // of the levels

  Value cycle(std::span<const Value> arrays, const Value& b, std::size_t depth = 0) const {
    const graph::Label label(b.script().graph(), fmt::format("amg level {}", depth));
    if (depth == levels.size())
      return as_type(matmul(arrays[*inverse], as_type(b, arrays[*inverse].tensor().dtype())), dtype);
    const Level& level = levels[depth];
    const auto times = [&](const HeldMatrix& matrix, const Value& x) { return matrix.times(arrays, x); };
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

/// The hierarchy as set-up leaves it.
struct Setup {
  Setup(const Packed& a, Method method, const Workers& workers) {
    HostMatrix finest = unpack(a);
    const bool symmetric = needs_definite(method) || is_symmetric(finest, symmetry_tolerance(a.dtype()));
    for (const HostMatrix* matrix = &finest;; matrix = &coarsenings.back().matrix) {
      if (matrix->rows() <= kCoarsest) {
        inverse = pseudo_inverse(*matrix, a.dtype());
        coarsest_rows = matrix->rows();
        return;
      }
      const Relaxation& relaxation = relaxations.emplace_back(relaxation_of(*matrix, symmetric, workers));
      std::optional<Coarsening> next =
          coarsenings.size() < kMostLevels ? coarsen(*matrix, relaxation, workers) : std::nullopt;
      if (!next) return;
      coarsenings.push_back(std::move(*next));
    }
  }

  /// Whether float32 has the range and the precision for a cycle. The condition number is estimated from the
  /// smoothest vectors, those of the coarse unknowns: the diagonal that each covers, over its own energy.
  bool can_be_rounded(const Workers& workers) const {
    if (relaxations.empty()) return false;
    std::vector<double> covered = relaxations[0].inverse_diagonal;
    for (double& each : covered) each = 1 / std::abs(each);
    for (std::size_t depth = 0; depth < relaxations.size(); ++depth) {
      const auto& [inverse_diagonal, radius] = relaxations[depth];
      for (std::size_t row = 0; row < covered.size(); ++row) {
        const double scale = std::abs(inverse_diagonal[row]);
        if (!(scale < kWidestRoundedScale && radius < scale * kWidestRoundedScale &&
              std::abs(covered[row]) * scale < kWorstRoundedCondition))
          return false;
      }
      if (depth == coarsenings.size()) return true;
      std::vector<double> coarse(coarsenings[depth].matrix.rows());
      multiply(coarsenings[depth].restriction, covered, coarse, workers);
      covered = std::move(coarse);
    }
    for (std::int64_t row = 0; row < coarsest_rows; ++row) {
      double condition = 0;
      for (std::int64_t i = 0; i < coarsest_rows; ++i)
        condition += std::abs((*inverse)[row * coarsest_rows + i] * covered[i]);
      if (!(condition < kWorstRoundedCondition)) return false;
    }
    return true;
  }

  /// The finest matrix, and then the restriction, prolongation and matrix of each coarser level. Each gives
  /// way to its DeviceMatrix.
  std::vector<DeviceMatrix> take_operands(const DeviceMatrix& a, DType dtype, const Workers& workers) {
    std::vector<DeviceMatrix> operands(1 + 3 * coarsenings.size());
    workers.run(std::ssize(operands), [&](std::int64_t task) {
      // The even ones come first, so that each thread's share has some that are large.
      const std::int64_t half = (std::ssize(operands) + 1) / 2;
      const std::int64_t index = task < half ? 2 * task : 2 * (task - half) + 1;
      if (index == 0) {
        operands[0] = dtype == a.dtype() ? a : DeviceMatrix(rounded(a));
        return;
      }
      auto& [prolongation, restriction, matrix] = coarsenings[(index - 1) / 3];
      HostMatrix& host = *std::array{&restriction, &prolongation, &matrix}[(index - 1) % 3];
      operands[index] = DeviceMatrix(pack(std::exchange(host, {}), dtype));
    });
    return operands;
  }

  std::vector<Relaxation> relaxations;
  std::vector<Coarsening> coarsenings;
  /// Of the last matrix, unless that is only relaxed.
  std::optional<std::vector<double>> inverse;
  std::int64_t coarsest_rows = 0;
};

}  // namespace

Preconditioner multigrid(const DeviceMatrix& a, Method method, int threads) {
  const Workers workers(threads);
  Setup setup(a, method, workers);
  Hierarchy hierarchy;
  // A rounded cycle is not quite linear. CG makes up for that, and GMRES would not.
  hierarchy.dtype = method == Method::cg && setup.can_be_rounded(workers) ? DType::float32 : a.dtype();
  const std::vector<DeviceMatrix> operands = setup.take_operands(a, hierarchy.dtype, workers);

  Preconditioner made;
  const auto keep = [&](Array array) {
    made.arrays.push_back(std::move(array));
    return made.arrays.size() - 1;
  };
  const auto hold = [&](std::size_t index) {
    return index < operands.size() ? made.hold(operands[index]) : HeldMatrix{};
  };
  for (auto& [scaling, radius] : setup.relaxations) {
    for (double& inverse : scaling) inverse /= radius;
    const std::size_t first = 3 * hierarchy.levels.size();
    hierarchy.levels.push_back({hold(first), keep(to_array(hierarchy.dtype, {std::ssize(scaling)}, scaling)),
                                hold(first + 1), hold(first + 2)});
  }
  if (setup.inverse)
    hierarchy.inverse = keep(to_array(a.dtype(), {setup.coarsest_rows, setup.coarsest_rows}, *setup.inverse));

  std::int64_t entries = 0;
  for (std::size_t index = 0; index < operands.size(); index += 3)
    entries += operands[index].pattern->entries;
  const std::string note = fmt::format(
      "{} levels, with {:.2f} times the matrix's entries{}", operands.size() / 3 + 1,
      static_cast<double>(entries) / static_cast<double>(std::max<std::int64_t>(1, a.pattern->entries)),
      hierarchy.dtype != a.dtype() ? ", in float32" : "");
  const auto apply = [hierarchy](std::span<const Value> values, const Value& r) {
    return as_type(hierarchy.cycle(values, as_type(r, hierarchy.dtype)), r.tensor().dtype());
  };
  return {made.arrays, apply, true, note};
}

}  // namespace plait::sparse
