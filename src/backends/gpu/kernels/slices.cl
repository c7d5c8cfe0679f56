// Functions that read an ops::SlicedPattern, which is in SELL-C-sigma format. A *place* is a row's slice
// times eight, plus its lane. Work-items with neighbouring places read neighbouring slots.

#define SLICE_ROWS 8
#define BLOCK_ROWS 256
#define DIAGONAL 0
#define NEAR 1

// sliced_tables.cpp declares the same structs.
typedef struct {
  i64 slot, near, far, first_piece, first_lane;  // the last is negative if the rows are in order
} RowBlock;

typedef struct ALIGNED {
  i32 slot, columns;  // relative to those of its block
  i32 base;
  u16 steps, index;
} Slice;

typedef struct ALIGNED {
  i32 row, count;
  i64 first;
} Piece;

typedef struct {
  GLOBAL const RowBlock* blocks;
  GLOBAL const Slice* slices;
  GLOBAL const u8* rows_by_lane;
  GLOBAL const u8* masks;
  GLOBAL const i32* diagonals;
  GLOBAL const u16* near;
  GLOBAL const i32* far;
  GLOBAL const Piece* pieces;
} Pattern;

// Builds a Pattern from the parameters that `pass_pattern` adds.
#define PATTERN {blocks, slices, rows_by_lane, masks, diagonals, near, far, pieces}

FUNCTION idx row_at(const Pattern* a, idx place) {
  const idx first_lane = (idx)a->blocks[place / BLOCK_ROWS].first_lane;
  return first_lane < 0 ? place : place - place % BLOCK_ROWS + a->rows_by_lane[first_lane + place % BLOCK_ROWS];
}

FUNCTION bool holds_entry(const Pattern* a, idx slot) {
  return (a->masks[slot / SLICE_ROWS] >> (slot % SLICE_ROWS) & 1) != 0;
}
