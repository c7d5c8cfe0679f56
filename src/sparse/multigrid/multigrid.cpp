// A V-cycle with Chebyshev smoothing, which needs only products, and so runs in parallel on any device and
// across ranks.
#include "sparse/multigrid/multigrid.hpp"

#include <fmt/format.h>

#include <numbers>

#include "graph/front_end.hpp"
#include "sparse/multigrid/hierarchy.hpp"

namespace plait::sparse {
namespace {

/// On coarse levels.
constexpr int kSweeps = 2;

/// The smoother damps the eigenvalues from the radius down to this share of it, and leaves the rest to
/// coarser levels.
double smoothed_share(int sweeps) { return sweeps == 1 ? 0.3 : 0.125; }

Value as_type(const Value& x, DType dtype) { return x.with(graph::as_type(x.program(), x.tensor(), dtype)); }

/// The cycle as a program over the arrays of an ApproximateInverse.
struct Cycle {
  struct Level {
    std::shared_ptr<const ColumnMap> columns;
    int node_size;
    HeldMatrix matrix{};
    HeldMatrix scaling{};  // the inverse of the diagonal, over the radius
    // To and from the next level. The last has neither.
    HeldMatrix restriction{};
    HeldMatrix prolongation{};
  };

  Value apply(std::span<const Value> arrays, const Value& b, std::size_t depth = 0) const {
    const graph::Label label(b.script().graph(), fmt::format("amg level {}", depth));
    if (depth == levels.size()) {
      if (b.tensor().size() == 0) return b;
      return as_type(matmul(arrays.back(), as_type(b, arrays.back().tensor().dtype())), dtype);
    }
    const Level& level = levels[depth];
    const int sweeps = depth == 0 ? finest_sweeps : kSweeps;
    const double share = smoothed_share(sweeps);
    const auto residual = [&](const Value& x) {
      return b - level.matrix.times(arrays, level.columns->extended(x, level.node_size));
    };
    // Jacobi steps whose dampings are the inverses of the roots of a Chebyshev polynomial.
    const auto step = [&](int sweep, const Value& r) {
      const double angle = std::numbers::pi * (sweep + 0.5) / sweeps;
      const double root = (1 + share + (1 - share) * std::cos(angle)) / 2;
      return b.number(1 / root) * level.scaling.times(arrays, r);
    };

    Value x = step(0, b);
    for (int sweep = 1; sweep < sweeps; ++sweep) x = x + step(sweep, residual(x));
    if (depth < skeleton->levels.size()) {
      const ColumnMap& aggregates = *skeleton->levels[depth].aggregation.aggregates;
      const Value coarse = aggregates.summed(level.restriction.times(arrays, residual(x)), modes);
      x = x + level.prolongation.times(arrays, aggregates.extended(apply(arrays, coarse, depth + 1), modes));
    }
    for (int sweep = sweeps - 1; sweep >= 0; --sweep) x = x + step(sweep, residual(x));
    return x;
  }

  std::shared_ptr<const Skeleton> skeleton;
  DType dtype;
  int modes;
  int finest_sweeps;
  /// Below them may be one that is inverted, whose inverse is the last array.
  std::vector<Level> levels{};
};

std::string describe(const Hierarchy& hierarchy, bool is_rounded) {
  const auto numbers = [](const Hierarchy::Level& level) {
    return level.matrix.columns->distribution().sum(static_cast<double>(level.matrix.rows.values.size()));
  };
  double all = 0;
  for (const Hierarchy::Level& level : hierarchy.levels) all += numbers(level);
  const int size = hierarchy.skeleton->node_size;
  return fmt::format("{} level{}, with {:.2f} times the matrix's entries{}{}", hierarchy.levels.size(),
                     hierarchy.levels.size() == 1 ? "" : "s",
                     all / std::max(1.0, numbers(hierarchy.levels[0])),
                     size > 1 ? fmt::format(", by nodes of {}", size) : "", is_rounded ? ", in float32" : "");
}

}  // namespace

ApproximateInverse multigrid(HostMatrix rows, const Distribution& unknowns, MultigridOptions options,
                             const Workers& workers) {
  const auto earlier = std::static_pointer_cast<const Cycle>(options.earlier);
  Hierarchy hierarchy(std::move(rows), unknowns, std::exchange(options.modes, {}), options,
                      earlier ? earlier->skeleton : nullptr, workers);
  const bool is_rounded = options.may_round && options.dtype != DType::float32 && hierarchy.can_be_rounded();
  const auto cycle =
      std::make_shared<Cycle>(Cycle{hierarchy.skeleton, is_rounded ? DType::float32 : options.dtype,
                                    hierarchy.levels.back().matrix.rows.height, options.sweeps});
  ApproximateInverse made{.note = describe(hierarchy, is_rounded)};

  // Each matrix gives way to its arrays, and they are packed side by side.
  struct Packing {
    HostMatrix* matrix;
    HeldMatrix Cycle::Level::*place;
    std::size_t depth;
    StoredMatrix stored{};
  };
  std::vector<Packing> packings;
  for (std::size_t depth = 0; Hierarchy::Level & level : hierarchy.levels) {
    if (!level.relaxation) break;
    for (double& inverse : level.relaxation->inverse.values) inverse /= level.relaxation->radius;
    cycle->levels.push_back({level.matrix.columns, level.matrix.rows.height});
    packings.push_back({&level.matrix.rows, &Cycle::Level::matrix, depth});
    packings.push_back({&level.relaxation->inverse, &Cycle::Level::scaling, depth});
    if (depth + 1 == hierarchy.levels.size()) break;
    packings.push_back({&level.restriction, &Cycle::Level::restriction, depth});
    packings.push_back({&level.prolongation, &Cycle::Level::prolongation, depth++});
  }
  std::atomic<std::size_t> next = 0;
  workers.run(workers.size(), [&](std::int64_t /*thread*/) {
    for (std::size_t index = next++; index < packings.size(); index = next++) {
      auto& [matrix, place, depth, stored] = packings[index];
      const HostMatrix host = std::exchange(*matrix, {});
      if (index == 0 && options.operand != nullptr && host.block_size() == 1) {
        stored = store(is_rounded ? DeviceMatrix(rounded(*options.operand)) : *options.operand);
      } else if (place == &Cycle::Level::scaling && host.block_size() == 1) {
        stored = store_diagonal(host.values, cycle->dtype);
      } else {
        stored = store(host, cycle->dtype, earlier ? (earlier->levels[depth].*place).product : nullptr);
      }
    }
  });
  for (const Packing& each : packings) cycle->levels[each.depth].*each.place = made.hold(each.stored);
  if (const auto size = static_cast<std::int64_t>(std::sqrt(hierarchy.inverse.size())); size > 0)
    made.arrays.push_back(to_array(options.dtype, {size, size}, hierarchy.inverse));

  made.apply = [cycle](std::span<const Value> arrays, const Value& r) {
    return as_type(cycle->apply(arrays, as_type(r, cycle->dtype)), r.tensor().dtype());
  };
  made.form = earlier && earlier->dtype == cycle->dtype ? earlier : cycle;
  return made;
}

}  // namespace plait::sparse
