// Attention with an online softmax. A group takes SIDE x ROWS queries past all the keys, KEYS at a time. It
// keeps each row's largest score so far, and scales its sums down when a larger one comes, so the scores
// never leave the group.
#include "functions.cl"

#define SIDE 16
#define QUERIES (SIDE * ROWS)
#define COLUMNS 4
#define KEYS (SIDE * COLUMNS)
#define PITCH (KEYS + 4)

// WIDTHS x SIDE is at least the width, and at most 2 x KEYS. ADJUST changes `score` for `row` and `key`.
KERNEL void attention(GLOBAL const f32* queries, GLOBAL const f32* keys, GLOBAL const f32* values,
                      GLOBAL f32* result, GLOBAL const i64* length, idx rows, idx capacity, idx depth, idx width,
                      f32 query_scale, f32 key_scale) {
  const idx key_count = HAS_LENGTH && *length < capacity ? (idx)*length : capacity;
  // This memory holds, in turn: tiles of queries and keys; a number from each work-item of each row; a tile
  // of values.
  SHARED f32 slab[2 * SIDE * PITCH] ALIGNED;
  SHARED f32 weights[QUERIES][PITCH] ALIGNED;
  const idx tiles = (rows + QUERIES - 1) / QUERIES;
  const idx batch = GROUP / tiles;
  const idx first_row = GROUP % tiles * QUERIES;
  const i32 down = LANE / SIDE;
  const i32 across = LANE % SIDE;

  f32 peak[ROWS], total[ROWS], sums[ROWS][WIDTHS];
  UNROLL for (i32 i = 0; i < ROWS; ++i) {
    peak[i] = -INF;
    total[i] = 0;
    UNROLL for (i32 j = 0; j < WIDTHS; ++j) sums[i][j] = 0;
  }

  for (idx first_key = 0; first_key < key_count; first_key += KEYS) {
    f32 scores[ROWS][COLUMNS];
    UNROLL for (i32 i = 0; i < ROWS; ++i) {
      UNROLL for (i32 j = 0; j < COLUMNS; ++j) scores[i][j] = 0;
    }
    for (idx first = 0; first < depth; first += SIDE) {
      const idx k = first + across;
      UNROLL for (i32 i = 0; i < ROWS; ++i) {
        const idx row = first_row + down + SIDE * i;
        slab[across * PITCH + down + SIDE * i] =
            row < rows && k < depth ? queries_element(batch, row, k) * query_scale : 0;
      }
      UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
        const idx key = first_key + down + SIDE * j;
        slab[(SIDE + across) * PITCH + down + SIDE * j] =
            key < key_count && k < depth ? keys_element(batch, k, key) * key_scale : 0;
      }
      BARRIER();
      UNROLL for (i32 d = 0; d < SIDE; ++d) {
        UNROLL for (i32 i = 0; i < ROWS; ++i) {
          UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
            scores[i][j] = fma(slab[d * PITCH + down * ROWS + i], slab[(SIDE + d) * PITCH + across * COLUMNS + j],
                               scores[i][j]);
          }
        }
      }
      BARRIER();
    }

    UNROLL for (i32 i = 0; i < ROWS; ++i) {
      f32 largest = peak[i];
      UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
        const idx row = first_row + down * ROWS + i;
        const idx key = first_key + across * COLUMNS + j;
        f32 score = -INF;
        if (row < rows && key < key_count) {
          score = scores[i][j];
          ADJUST
        }
        scores[i][j] = score;
        largest = MAXIMUM(largest, score);
      }
      slab[(down * ROWS + i) * SIDE + across] = largest;
    }
    BARRIER();
    UNROLL for (i32 i = 0; i < ROWS; ++i) {
      f32 largest = -INF;
      for (i32 j = 0; j < SIDE; ++j) largest = MAXIMUM(largest, slab[(down * ROWS + i) * SIDE + j]);
      const f32 base = largest == -INF ? 0 : largest;  // all of a row's keys so far may be masked
      const f32 shrink = exp(peak[i] - base);
      peak[i] = largest;
      total[i] *= shrink;
      UNROLL for (i32 j = 0; j < WIDTHS; ++j) sums[i][j] *= shrink;
      UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
        const f32 weight = exp(scores[i][j] - base);
        weights[down * ROWS + i][across * COLUMNS + j] = weight;
        total[i] += weight;
      }
    }
    BARRIER();

    for (i32 first = 0; first < KEYS; first += SIDE) {
      UNROLL for (i32 j = 0; j < WIDTHS; ++j) {
        const idx key = first_key + first + down;
        const i32 column = across + SIDE * j;
        slab[down * 2 * PITCH + column] = key < key_count && column < width ? values_element(batch, key, column) : 0;
      }
      BARRIER();
      UNROLL for (i32 d = 0; d < SIDE; ++d) {
        UNROLL for (i32 i = 0; i < ROWS; ++i) {
          UNROLL for (i32 j = 0; j < WIDTHS; ++j) {
            sums[i][j] = fma(weights[down * ROWS + i][first + d], slab[d * 2 * PITCH + across + SIDE * j], sums[i][j]);
          }
        }
      }
      BARRIER();
    }
  }

  UNROLL for (i32 i = 0; i < ROWS; ++i) slab[(down * ROWS + i) * SIDE + across] = total[i];
  BARRIER();
  UNROLL for (i32 i = 0; i < ROWS; ++i) {
    f32 whole = 0;
    for (i32 j = 0; j < SIDE; ++j) whole += slab[(down * ROWS + i) * SIDE + j];
    UNROLL for (i32 j = 0; j < WIDTHS; ++j) {
      const idx row = first_row + down * ROWS + i;
      const i32 column = across + SIDE * j;
      if (row < rows && column < width) {
        result_element(batch, row, column) = key_count <= 0 || (CLEARS_NAN && !(whole > 0)) ? 0 : sums[i][j] / whole;
      }
    }
  }
}
