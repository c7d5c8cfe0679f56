#include "sparse/multigrid/hierarchy.hpp"

#include <fmt/format.h>

#include <Eigen/QR>

#include "sparse/matrix/import.hpp"
#include "sparse/matrix/nodes.hpp"
#include "sparse/matrix/scaling.hpp"

namespace plait::sparse {
namespace {

/// A level with so few unknowns is inverted outright.
constexpr std::int64_t kCoarsest = 200;
constexpr std::size_t kMostLevels = 30;
constexpr int kLargestNode = 6;

/// Rounding to float32 costs a cycle about the root of the condition number times 1e-7, in the energy norm.
constexpr double kWorstRoundedCondition = 1e9;
/// The elements of a cycle's vectors are residuals, as small as 1e-20, over the diagonal.
constexpr double kWidestRoundedScale = 1e15;

/// Modes that begin with a translation for each unknown of a node show its size, even where the pattern
/// does not.
int node_size_in(const Modes& modes, const Distribution& unknowns) {
  for (int size = std::min(modes.count, kLargestNode); size > 1; --size) {
    bool fits = unknowns.own() % size == 0;
    for (std::int64_t row = 0; fits && row < unknowns.own(); ++row) {
      for (int mode = 0; mode < size; ++mode)
        fits = fits && (mode == row % size || modes.values[row * modes.count + mode] == 0);
    }
    if (unknowns.all(fits)) return size;
  }
  return 1;
}

Modes constants(std::int64_t unknowns, int node_size) {
  Modes modes{node_size, std::vector<double>(unknowns * node_size)};
  for (std::int64_t row = 0; row < unknowns; ++row) modes.values[row * node_size + row % node_size] = 1;
  return modes;
}

/// No mode moves an unknown that its row fixes. A penalty there would swamp the next level.
void hold_fixed_unknowns(Modes& modes, const Relaxation& relaxation) {
  for (std::size_t row = 0; row < relaxation.sums.size(); ++row) {
    if (relaxation.sums[row] <= (1 + kFixedShare) * std::abs(relaxation.diagonal[row]))
      std::fill_n(&modes.values[row * modes.count], modes.count, 0);
  }
}

/// The next level has about as many blocks in a row as this one, and many modes make those large.
void check_room(const HostMatrix& a, const Aggregation& aggregation, int modes, std::size_t max_memory) {
  const double blocks = static_cast<double>(a.entries()) /
                        static_cast<double>(std::max<std::int64_t>(1, a.rows())) *
                        static_cast<double>(aggregation.aggregates->distribution().own());
  const auto transfers = static_cast<double>(2 * a.rows() * a.height);
  check_memory(fmt::format("a level of multigrid with {} near-null vectors", modes),
               (blocks * modes + transfers) * modes * sizeof(double), max_memory);
}

/// Of a small square matrix that may be singular, in row-major order.
std::vector<double> pseudo_inverse(const HostMatrix& a, DType dtype) {
  const int size = a.height;
  const std::int64_t n = a.rows() * size;
  if (n == 0) return {};
  Eigen::MatrixXd dense = Eigen::MatrixXd::Zero(n, n);
  for (std::int64_t node = 0; node < a.rows(); ++node) {
    for (std::int64_t at = a.starts[node]; at < a.starts[node + 1]; ++at) {
      for (int i = 0; i < size * size; ++i)
        dense(node * size + i / size, a.columns[at] * size + i % size) = a.block(at)[i];
    }
  }
  // Scaled first, so that the rank does not depend on the units of the unknowns.
  std::vector<double> scales(n);
  for (std::int64_t i = 0; i < n; ++i) {
    const double scale = dense(i, i) != 0 ? std::abs(dense(i, i)) : dense.row(i).cwiseAbs().maxCoeff();
    scales[i] = scale > 0 ? 1 / std::sqrt(scale) : 1;
  }
  for (std::int64_t i = 0; i < n * n; ++i) dense(i) *= scales[i / n] * scales[i % n];

  // A null space reaches here as rounding errors, from the entries and from each level's products.
  Eigen::CompleteOrthogonalDecomposition<Eigen::MatrixXd> factors;
  factors.setThreshold(dtype == DType::float32 ? 1e-6 : 1e-11).compute(dense);
  std::vector<double> inverse(n * n);
  for (std::int64_t column = 0; column < n; ++column) {
    Eigen::VectorXd unit = Eigen::VectorXd::Zero(n);
    unit[column] = scales[column];
    const Eigen::VectorXd solution = factors.solve(unit);
    for (std::int64_t row = 0; row < n; ++row) inverse[row * n + column] = scales[row] * solution[row];
  }
  return inverse;
}

/// Two numbers for each row of `r`: the squares of its entries times `x`, and the squares alone. Summed
/// over the ranks, their ratio is a weighted mean of `x`.
std::vector<double> weighted_sums(const HostMatrix& r, const std::vector<double>& x) {
  std::vector<double> y(2 * r.rows() * r.height);
  with_extents(r.width, r.height, [&](auto width, auto height) {
    for (std::int64_t row = 0; row < r.rows(); ++row) {
      for (std::int64_t at = r.starts[row]; at < r.starts[row + 1]; ++at) {
        for (int i = 0; i < height; ++i) {
          for (int j = 0; j < width; ++j) {
            const double entry = r.values[(at * height + i) * width + j];
            y[2 * (row * height + i)] += entry * entry * x[std::int64_t{r.columns[at]} * width + j];
            y[2 * (row * height + i) + 1] += entry * entry;
          }
        }
      }
    }
  });
  return y;
}

}  // namespace

Hierarchy::Hierarchy(HostMatrix rows, const Distribution& unknowns, Modes modes,
                     const MultigridOptions& options, std::shared_ptr<const Skeleton> earlier,
                     const Workers& workers)
    : skeleton(std::move(earlier)) {
  const std::shared_ptr<Skeleton> made = skeleton ? nullptr : std::make_shared<Skeleton>();
  if (made) {
    const int shown = node_size_in(modes, unknowns);
    made->node_size = shown > 1 ? shown : node_size_of(rows, unknowns);
    skeleton = made;
  }
  const int size = skeleton->node_size;
  if (modes.count == 0) modes = constants(unknowns.own(), size);
  levels.push_back(
      {distribute(in_blocks(std::move(rows), size, workers), {unknowns.ranks(), unknowns.own() / size})});

  for (std::size_t depth = 0;; ++depth) {
    Level& level = levels.back();
    const Distribution& nodes = level.matrix.columns->distribution();
    if (nodes.total() * level.matrix.rows.height <= kCoarsest && nodes.is_on_one_rank()) {
      inverse = pseudo_inverse(level.matrix.rows, options.dtype);
      return;
    }
    const Relaxation& relaxation = level.relaxation.emplace(level.matrix, options.is_symmetric, workers);
    if (depth == 0) hold_fixed_unknowns(modes, relaxation);
    if (made && depth < kMostLevels) {
      Aggregation aggregation(level.matrix, relaxation, modes.count, workers);
      if (aggregation.aggregates->distribution().total() > 0)
        made->levels.push_back({std::move(aggregation)});
    }
    if (depth == skeleton->levels.size()) return;

    const Skeleton::Level& plan = skeleton->levels[depth];
    check_room(level.matrix.rows, plan.aggregation, modes.count, options.max_memory);
    std::optional<Coarsening> next =
        coarsen(level.matrix, relaxation, modes, plan.aggregation, plan.is_smoothed, workers);
    if (!next) {
      // That depends on the patterns alone, so it never happens to an earlier skeleton.
      made->levels.back().is_smoothed = false;
      next = coarsen(level.matrix, relaxation, modes, plan.aggregation, false, workers);
    }
    level.prolongation = std::move(next->prolongation);
    level.restriction = std::move(next->restriction);
    modes = std::move(next->modes);
    levels.push_back({std::move(next->matrix)});
  }
}

// The condition number is estimated from the smoothest vectors, those of the coarse unknowns: the diagonal
// that each covers, over its own energy.
bool Hierarchy::can_be_rounded() const {
  if (!levels[0].relaxation) return false;
  bool fits = true;
  std::vector<double> covered = levels[0].relaxation->diagonal;
  for (double& each : covered) each = std::abs(each);
  for (std::size_t depth = 0; depth < levels.size() && levels[depth].relaxation; ++depth) {
    const Level& level = levels[depth];
    for (std::size_t row = 0; row < covered.size(); ++row) {
      const double scale = std::abs(level.relaxation->diagonal[row]);
      fits = fits && 1 < scale * kWidestRoundedScale &&
             level.relaxation->radius * scale < kWidestRoundedScale &&
             covered[row] < kWorstRoundedCondition * scale;
    }
    if (depth + 1 == levels.size()) break;
    const std::vector<double> sums = skeleton->levels[depth].aggregation.aggregates->summed(
        weighted_sums(level.restriction, covered), 2 * std::int64_t{level.restriction.height});
    covered.resize(sums.size() / 2);
    for (std::size_t i = 0; i < covered.size(); ++i)
      covered[i] = sums[2 * i + 1] > 0 ? sums[2 * i] / sums[2 * i + 1] : 0;
  }
  for (std::size_t row = 0; !inverse.empty() && row < covered.size(); ++row) {
    double condition = 0;
    for (std::size_t i = 0; i < covered.size(); ++i)
      condition += std::abs(inverse[row * covered.size() + i]) * std::sqrt(covered[row] * covered[i]);
    fits = fits && condition < kWorstRoundedCondition;
  }
  return levels[0].matrix.columns->distribution().all(fits);
}

}  // namespace plait::sparse
