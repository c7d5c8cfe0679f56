// The rows of one level need only the unknowns of earlier ones.
#include "slices.cl"
#include "teams.cl"

// Each Piece is a whole row. Any number of groups may share one level, and a single group may take any number
// of levels. `b` may be `x`.
KERNEL void solve_levels(GLOBAL const Piece* equations, GLOBAL const i32* level_starts,
                         GLOBAL const i32* columns, GLOBAL const i64* positions, GLOBAL const T* values,
                         GLOBAL const T* b, GLOBAL T* x, idx first_level, idx end_level, idx team) {
  SHARED T shared[GROUP_SIZE];
  const i32 member = LANE % team;
  const idx group_rows = GROUP_SIZE / team;
  for (idx level = first_level; level < end_level; ++level) {
    const idx end = level_starts[level + 1];
    for (idx first = level_starts[level] + GROUP * group_rows; first < end; first += GROUPS * group_rows) {
      Piece own = {0, 0, 0};
      const bool has_row = first + LANE / team < end;
      if (has_row) own = equations[first + LANE / team];
      T sum = 0;
      for (idx at = (idx)own.first + member; at < (idx)own.first + own.count; at += team)
        sum = fma(values[positions[at]], x[columns[at]], sum);
      COMBINE_TEAM(sum, ADD, shared, member, team, 1)
      if (has_row && member == 0) x[own.row] = b[own.row] - sum;
    }
    GLOBAL_BARRIER();
  }
}
