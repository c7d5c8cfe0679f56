// Level scheduling: a row's level is one more than the highest level of the rows whose unknowns it needs. A
// wide level is a launch of its own. A run of narrow ones is left to one group, whose barrier costs far less
// than a launch.
#include <numeric>

#include "backends/gpu/lowering/sparse.hpp"

namespace plait::gpu {
namespace {

/// One group solves this many rows in about the time of a launch.
constexpr std::int64_t kWidestNarrowLevel = 2 * kGroupSize;
/// A row is solved by one work-item, or by a warp.
constexpr std::int64_t kRowTeam = 32;

/// The matrix that is solved with, by rows.
struct Equations {
  explicit Equations(const ops::TriangularSolve& op)
      : starts(op.pattern()->unknowns + 1), level_of(op.pattern()->unknowns) {
    const auto for_each_term = [&](const auto& visit) {
      op.pattern()->for_each_entry(op.is_transposed(), [&](std::int32_t i, std::int32_t j, std::int64_t at) {
        visit(op.is_transposed() ? j : i, op.is_transposed() ? i : j, at);
      });
    };
    for_each_term([&](std::int32_t row, std::int32_t column, std::int64_t /*at*/) {
      ++starts[row];
      level_of[row] = std::max(level_of[row], level_of[column] + 1);
    });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    columns.resize(starts.back());
    positions.resize(starts.back());
    for_each_term([&](std::int32_t row, std::int32_t column, std::int64_t at) {
      columns[--starts[row]] = column;
      positions[starts[row]] = at;
    });
  }

  std::vector<std::int64_t> starts;
  std::vector<std::int32_t> columns;
  std::vector<std::int64_t> positions;  ///< Of the values.
  std::vector<std::int32_t> level_of;
};

struct Levels {
  explicit Levels(const Equations& matrix) {
    const std::vector<std::int32_t>& level_of = matrix.level_of;
    const std::int64_t rows = std::ssize(level_of);
    longest.resize(std::ranges::max(level_of) + 1);
    starts.resize(longest.size() + 1);
    for (const std::int32_t level : level_of) ++starts[level];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    equations.resize(rows);
    for (auto row = static_cast<std::int32_t>(rows - 1); row >= 0; --row) {
      const auto length = static_cast<std::int32_t>(matrix.starts[row + 1] - matrix.starts[row]);
      equations[--starts[level_of[row]]] = {row, length, matrix.starts[row]};
      longest[level_of[row]] = std::max(longest[level_of[row]], length);
    }
  }

  std::int64_t count() const { return std::ssize(longest); }
  std::int64_t width(std::int64_t level) const { return starts[level + 1] - starts[level]; }
  bool is_narrow(std::int64_t level) const {
    return width(level) <= kWidestNarrowLevel &&
           width(level) * longest[level] <= kWidestNarrowLevel * kRowTeam;
  }

  /// Estimates the time of these levels on `items` work-items, in dependent memory accesses.
  std::int64_t cost(std::int64_t first, std::int64_t end, std::int64_t team, std::int64_t items) const {
    constexpr std::int64_t kTripsToCombine = 8;
    std::int64_t trips = 0;
    for (std::int64_t level = first; level < end; ++level)
      trips += divide_up(width(level) * team, items) *
               (divide_up(longest[level], team) + (team > 1 ? kTripsToCombine : 0));
    return trips;
  }

  std::vector<ops::SlicedPattern::Piece> equations;  ///< The rows, by level.
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> longest;  ///< The length of each level's longest row.
};

}  // namespace

void lower_triangular_solve(const ir::Instr& instr, const ops::TriangularSolve& op, Lowering& gpu) {
  const Equations matrix(op);
  const Levels levels(matrix);
  const std::shared_ptr<const void> owner = instr.as<ir::Eval>()->op();
  Kernel common("triangular.cl", "solve_levels");
  common.type("T", instr.result().dtype())
      .pass("equations", gpu.table(owner, "equations", [&] { return std::span(levels.equations); }))
      .pass("level_starts", gpu.table(owner, "level starts", [&] { return std::span(levels.starts); }))
      .pass("columns", gpu.table(owner, "columns", [&] { return std::span(matrix.columns); }))
      .pass("positions", gpu.table(owner, "positions", [&] { return std::span(matrix.positions); }))
      .pass("values", gpu.row_major(instr.operand(0)))
      .pass("b", gpu.row_major(instr.operand(1)));
  write_densely(instr.result(), gpu, [&](const Placed& x) {
    for (std::int64_t first = 0, end = 1; first < levels.count(); first = end++) {
      const bool is_narrow = levels.is_narrow(first);
      while (is_narrow && end < levels.count() && levels.is_narrow(end)) ++end;
      const std::int64_t items = (is_narrow ? 1 : gpu.groups_to_fill()) * kGroupSize;
      const std::int64_t team =
          levels.cost(first, end, kRowTeam, items) < levels.cost(first, end, 1, items) ? kRowTeam : 1;
      Kernel kernel = common;
      kernel.pass("x", x).pass("first_level", first).pass("end_level", end).fix("team", team);
      gpu.add(op.name(), is_narrow ? kernel.launch(1) : kernel.launch_over(levels.width(first) * team),
              static_cast<double>(levels.starts[end] - levels.starts[first]) / levels.starts.back());
    }
  });
}

}  // namespace plait::gpu
