// Sparse products, and the fused loops over vectors that may follow them.
#include "functions.cl"
#include "slices.cl"
#include "teams.cl"

// One column of a block [cols, width].
typedef struct {
  GLOBAL const T* first;
  idx width;
} Column;

// Multiplies x by the entries `member`, `member + team` and so on of the row at `place`, and returns the sum.
FUNCTION T sum_steps(const Pattern* a, GLOBAL const T* slots, GLOBAL const i32* repeats, Column x, idx place,
                     i32 member, i32 team) {
  const Slice slice = a->slices[place / SLICE_ROWS];
  GLOBAL const RowBlock* block = a->blocks + place / BLOCK_ROWS;
  const idx slot = (idx)block->slot + slice.slot + place % SLICE_ROWS;
  GLOBAL const T* values = slots + (slot - (idx)repeats[place / SLICE_ROWS] * SLICE_ROWS);
  GLOBAL const i32* diagonals = a->diagonals + (slice.index == DIAGONAL ? slice.base : 0);
  const idx columns = (idx)(slice.index == NEAR ? block->near : block->far) + slice.columns + place % SLICE_ROWS;

#define SUM_STEPS(column, counts)                                                 \
  _Pragma("unroll 4") for (i32 step = member; step < slice.steps; step += team) { \
    const i32 at = step * SLICE_ROWS;                                             \
    if (counts) sum = fma(values[at], x.first[(column) * x.width], sum);          \
  }
#define DIAGONAL_COLUMN (place + diagonals[step])
#define NEAR_COLUMN ((idx)slice.base + a->near[columns + at])
#define FAR_COLUMN ((idx)a->far[columns + at])

  T sum = 0;
  if (slice.index == DIAGONAL) {
    SUM_STEPS(DIAGONAL_COLUMN, true)
  } else if (slice.index == NEAR) {
    SUM_STEPS(NEAR_COLUMN, true)
  } else {
    SUM_STEPS(FAR_COLUMN, true)
  }
  if (sum == sum) return sum;

  // Zero padding times an infinity or NaN of x gives NaN, so the row is summed again without its padding.
  sum = 0;
  SUM_STEPS(slice.index == DIAGONAL ? DIAGONAL_COLUMN : slice.index == NEAR ? NEAR_COLUMN : FAR_COLUMN,
            holds_entry(a, slot + at))
  return sum;
}

// Returns the sum of a long row, from the partial sums that `long_rows` has left.
FUNCTION T sum_pieces(const Pattern* a, Column sums, idx row) {
  const idx end = (idx)a->blocks[row / BLOCK_ROWS + 1].first_piece;
  idx piece = (idx)a->blocks[row / BLOCK_ROWS].first_piece;
  for (idx above = end; piece < above;) {
    const idx middle = piece + (above - piece) / 2;
    if (a->pieces[middle].row < row) {
      piece = middle + 1;
    } else {
      above = middle;
    }
  }
  T sum = 0;
  for (; piece < end && a->pieces[piece].row == row; ++piece) sum += sums.first[piece * sums.width];
  return sum;
}

// One team takes each piece of a long row, for each column of x.
KERNEL void long_rows(GLOBAL const Piece* pieces, GLOBAL const i32* columns, GLOBAL const T* slots,
                      GLOBAL const T* x, GLOBAL T* sums, idx first_slot, idx count, idx width) {
  SHARED T shared[GROUP_SIZE];
  const idx index = ITEM / PIECE_TEAM;
  const i32 member = LANE % PIECE_TEAM;
  T sum = 0;
  if (index < count) {
    const Piece piece = pieces[index / width];
    for (idx at = (idx)piece.first + member; at < (idx)piece.first + piece.count; at += PIECE_TEAM)
      sum = fma(slots[first_slot + at], x[columns[at] * width + index % width], sum);
  }
  COMBINE_TEAM(sum, ADD, shared, member, PIECE_TEAM, 1)
  if (index < count && member == 0) sums[index] = sum;
}

// Neighbouring work-items take neighbouring columns of x, and so share the matrix's entries.
KERNEL void block_product(GLOBAL const T* slots, GLOBAL const i32* repeats, GLOBAL const T* x,
                          GLOBAL const T* piece_sums, GLOBAL T* y, idx count, idx width) {
  if (ITEM >= count) return;
  const Pattern a = PATTERN;
  const idx place = ITEM / width, k = ITEM % width, row = row_at(&a, place);
  const Column column = {x + k, width}, sums = {piece_sums + k, width};
  y[row * width + k] = sum_steps(&a, slots, repeats, column, place, 0, 1) + sum_pieces(&a, sums, row);
}

// Neighbouring work-items take the rows of one block, and so read its columns together.
KERNEL void bsr_product(GLOBAL const i64* starts, GLOBAL const i32* columns, GLOBAL const T* values,
                        GLOBAL const T* x, GLOBAL T* y, idx count, idx height, idx width) {
  if (ITEM >= count) return;
  T sum = 0;
  for (idx at = (idx)starts[ITEM / height]; at < (idx)starts[ITEM / height + 1]; ++at) {
    for (idx j = 0; j < width; ++j)
      sum = fma(values[(at * width + j) * height + ITEM % height], x[columns[at] * width + j], sum);
  }
  y[ITEM] = sum;
}

// The slices that a group takes at once, and the size of their rows' teams.
typedef struct {
  i32 team, count;
  i32 slices[GROUP_SIZE / SLICE_ROWS];
} Pass;

// A row has a team, whose members take its steps in turn, so that a slice's teams read a run of slots at once.
// If all have the size `only_team`, the slices go in order, with no `schedule`. The product is `v0` of an
// expression, as in elementwise.cl.
KERNEL void product_sweep(GLOBAL const T* slots, GLOBAL const i32* repeats, GLOBAL const T* x,
                          GLOBAL const T* piece_sums, GLOBAL const Pass* schedule, idx passes, idx only_team,
                          idx count, idx has_pieces) {
  SHARED T shared[GROUP_SIZE];
  BEGIN_TOTALS
  const Pattern a = PATTERN;
  const Column column = {x, 1}, long_sums = {piece_sums, 1};
  for (idx pass = GROUP; pass < passes; pass += GROUPS) {
    const i32 team = only_team ? only_team : schedule[pass].team;
    const i32 member = LANE / SLICE_ROWS & (team - 1), own = LANE / SLICE_ROWS / team;
    idx place = count;
    if (only_team) {
      place = (pass * (GROUP_SIZE / SLICE_ROWS / team) + own) * SLICE_ROWS + LANE % SLICE_ROWS;
    } else if (own < schedule[pass].count) {
      place = (idx)schedule[pass].slices[own] * SLICE_ROWS + LANE % SLICE_ROWS;
    }
    T v0 = place < count ? sum_steps(&a, slots, repeats, column, place, member, team) : 0;
    COMBINE_TEAM(v0, ADD, shared, member, team, SLICE_ROWS)
    if (place < count && member == 0) {
      const idx i = row_at(&a, place);
      if (has_pieces) v0 += sum_pieces(&a, long_sums, i);
      ELEMENT(0, i)
    }
  }
  END_TOTALS(0, GROUP, LANE, GROUP_SIZE, 1, true)
}
