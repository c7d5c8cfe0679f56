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

struct Levels {
  explicit Levels(const ops::TriangularSolve& op) {
    const ops::CsrPattern pattern = op.pattern();
    const std::int64_t rows = pattern.rows();
    std::vector<std::int32_t> level_of(rows);
    for (std::int64_t i = 0; i < rows; ++i) {
      const std::int64_t row = op.side() == ops::TriangularSolve::Side::lower ? i : rows - 1 - i;
      for (const std::int32_t column : pattern.row(row))
        level_of[row] = std::max(level_of[row], level_of[column] + 1);
    }
    longest.resize(std::ranges::max(level_of) + 1);
    starts.resize(longest.size() + 1);
    for (const std::int32_t level : level_of) ++starts[level];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    equations.resize(rows);
    for (auto row = static_cast<std::int32_t>(rows - 1); row >= 0; --row) {
      const auto length = static_cast<std::int32_t>(pattern.row(row).size());
      equations[--starts[level_of[row]]] = {row, length, pattern.starts[row]};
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
  const Levels levels(op);
  const std::shared_ptr<const void> owner = instr.as<ir::Eval>()->op();
  Kernel common("triangular.cl", "solve_levels");
  common.type("T", instr.result().dtype())
      .pass("equations", gpu.table(owner, "equations", [&] { return std::span(levels.equations); }))
      .pass("level_starts", gpu.table(owner, "level starts", [&] { return std::span(levels.starts); }))
      .pass("columns", gpu.table(owner, "columns", [&] { return op.pattern().columns; }))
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
