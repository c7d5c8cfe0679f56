// Matmul, and convolution as a matmul whose left operand is gathered as it is read (implicit GEMM).
//
// A group is SIDE x SIDE work-items, each with ROWS x COLUMNS sums in registers. Both operands pass through the
// group's memory in slabs of DEPTH. Each has two buffers, so that the next slab is read while this one is
// multiplied, with one barrier between them.
#include "epilogue.cl"

#define SIDE 16
#define TILE_ROWS (SIDE * ROWS)
#define TILE_COLUMNS (SIDE * COLUMNS)

// A work-item's rows and columns come in runs, which neighbours read from a slab with no bank conflict.
#define OWN_ROW(i) (((i) / ROW_RUN * SIDE + LANE / SIDE) * ROW_RUN + (i) % ROW_RUN)
#define OWN_COLUMN(j) (((j) / COLUMN_RUN * SIDE + LANE % SIDE) * COLUMN_RUN + (j) % COLUMN_RUN)

// Operand X, which is A or B, is read in packs of X_WIDTH, which lie along the depth if X_ALONG_DEPTH. All of a
// work-item's packs begin at one depth of the slab, and neighbours read neighbouring addresses.
#define A_PACKS (TILE_ROWS * DEPTH / GROUP_SIZE / A_WIDTH)
#define B_PACKS (TILE_COLUMNS * DEPTH / GROUP_SIZE / B_WIDTH)
#define LANES_ALONG(X) (X##_ALONG_DEPTH ? DEPTH / X##_WIDTH : GROUP_SIZE / DEPTH)
#define PACK_DEPTH(X) (X##_ALONG_DEPTH ? LANE % LANES_ALONG(X) * X##_WIDTH : LANE / LANES_ALONG(X))
#define PACK_ACROSS(X, pack)                                                       \
  (X##_ALONG_DEPTH ? (LANE + (pack) * GROUP_SIZE) / LANES_ALONG(X)                 \
                   : (LANE % LANES_ALONG(X) + (pack) * LANES_ALONG(X)) * X##_WIDTH)
// How far element `k` of a pack is from its first.
#define DEEPER(X, k) (X##_ALONG_DEPTH ? (k) : 0)
#define FURTHER(X, k) (X##_ALONG_DEPTH ? 0 : (k))
// Past an edge the last pack is read again, and its sums are dropped.
#define WITHIN(X, position, extent) MINIMUM(position, (extent) - 1 - FURTHER(X, X##_WIDTH - 1))

#ifdef CONVOLVES
// A row is a pixel of the result, a batch is a group, and the depth runs over taps and then channels.
#define LOCATE_LEFT(i)                                                                          \
  const idx x = x0[i] + tap % kernel_x * dilation_x;                                            \
  const idx y = y0[i] + tap / kernel_x % kernel_y * dilation_y;                                 \
  const idx z = z0[i] + tap / kernel_x / kernel_y % kernel_z * dilation_z;                      \
  const bool is_inside = x >= 0 && x < in_x && y >= 0 && y < in_y && z >= 0 && z < in_z
#define LEFT_AT(i, at) (a_start[i] + z * in_step_z + y * in_step_y + x * in_step_x + channel * in_step_channel)
#define ADVANCE_LEFT() for (channel += DEPTH; channel >= channels; channel -= channels) ++tap
#else
#define LOCATE_LEFT(i) const bool is_inside = true
#define LEFT_AT(i, at) (a_start[i] + a_column_at(at))
#define ADVANCE_LEFT()
#endif

// Reads the slab that starts at depth `first` into `a_next` and `b_next`.
#define READ_SLAB(first, may_be_ragged)                                                         \
  {                                                                                             \
    const idx a_depth = (first) + PACK_DEPTH(A), b_depth = (first) + PACK_DEPTH(B);             \
    UNROLL for (i32 i = 0; i < A_PACKS; ++i) {                                                  \
      LOCATE_LEFT(i);                                                                           \
      UNROLL for (i32 k = 0; k < A_WIDTH; ++k) a_next[i][k] = 0;                                \
      if (is_inside && !(may_be_ragged && a_depth < begin)) {                                   \
        const LeftPack pack = PACK_AT(const LeftPack, a[LEFT_AT(i, a_depth)]);                  \
        UNROLL for (i32 k = 0; k < A_WIDTH; ++k) a_next[i][k] = LEFT(pack.at[k]);               \
      }                                                                                         \
    }                                                                                           \
    ADVANCE_LEFT();                                                                             \
    UNROLL for (i32 j = 0; j < B_PACKS; ++j) {                                                  \
      UNROLL for (i32 k = 0; k < B_WIDTH; ++k) b_next[j][k] = 0;                                \
      if (!(may_be_ragged && b_depth < begin)) {                                                \
        const RightPack pack = PACK_AT(const RightPack, b[b_start[j] + b_row_at(b_depth / PER_ELEMENT)]); \
        UNROLL for (i32 k = 0; k < B_WIDTH; ++k) {                                              \
          const idx own_depth = b_depth + DEEPER(B, k), own_column = b_column[j] + FURTHER(B, k); \
          b_next[j][k] = RIGHT(pack.at[k], batch, own_depth, own_column);                       \
        }                                                                                       \
      }                                                                                         \
    }                                                                                           \
  }

#define WRITE_SLAB(X, slab, next)                                                               \
  UNROLL for (i32 i = 0; i < X##_PACKS; ++i) {                                                  \
    UNROLL for (i32 k = 0; k < X##_WIDTH; ++k)                                                  \
      slab[PACK_DEPTH(X) + DEEPER(X, k)][PACK_ACROSS(X, i) + FURTHER(X, k)] = next[i][k];       \
  }

// Sums `piece` of the depth. If that is not all of it, the result is a batch of `pieces` for each product.
KERNEL void product(GLOBAL const L* a, GLOBAL const R* b, idx rows, idx columns, idx depth, idx pieces,
                    idx piece) {
  // The padding spreads a transposed store over the banks, and keeps rows aligned for wide loads.
  SHARED A a_slabs[2][DEPTH][TILE_ROWS + PADDING] ALIGNED;
  SHARED A b_slabs[2][DEPTH][TILE_COLUMNS + PADDING] ALIGNED;
  typedef PACK_OF(L, A_WIDTH) LeftPack;
  typedef PACK_OF(R, B_WIDTH) RightPack;
  typedef PACK_OF(T, RESULT_WIDTH) ResultPack;
  const idx across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const idx down = (rows + TILE_ROWS - 1) / TILE_ROWS;
  const idx first_column = GROUP % across * TILE_COLUMNS;
  const idx first_row = GROUP / across % down * TILE_ROWS;
  const idx part = GROUP / across / down;
  const idx batch = part / pieces;
  const idx begin = part % pieces * piece;
  const idx end = MINIMUM(begin + piece, depth);
  // The slabs end with the piece, so only the first can be ragged, and the loop checks no bound.
  const idx start = end - MAXIMUM((end - begin + DEPTH - 1) / DEPTH, 1) * DEPTH;

  idx a_start[A_PACKS], b_start[B_PACKS], b_column[B_PACKS];
#ifdef CONVOLVES
  idx z0[A_PACKS], y0[A_PACKS], x0[A_PACKS];
  idx tap = MAXIMUM(start + PACK_DEPTH(A), 0) / channels;
  idx channel = start + PACK_DEPTH(A) - tap * channels;
#endif
  UNROLL for (i32 i = 0; i < A_PACKS; ++i) {
    const idx row = WITHIN(A, first_row + PACK_ACROSS(A, i), rows);
#ifdef CONVOLVES
    x0[i] = row % out_x * stride_x - pad_x;
    y0[i] = row / out_x % out_y * stride_y - pad_y;
    z0[i] = row / out_x / out_y % out_z * stride_z - pad_z;
    a_start[i] = row / out_x / out_y / out_z * in_step_image + batch * channels * in_step_channel;
#else
    a_start[i] = a_batch_at(batch) + a_row_at(row);
#endif
  }
  UNROLL for (i32 j = 0; j < B_PACKS; ++j) {
    b_column[j] = WITHIN(B, first_column + PACK_ACROSS(B, j), columns);
    b_start[j] = b_batch_at(batch) + b_column_at(b_column[j]);
  }

  A sums[ROWS][COLUMNS], a_next[A_PACKS][A_WIDTH], b_next[B_PACKS][B_WIDTH];
  UNROLL for (i32 i = 0; i < ROWS; ++i) {
    UNROLL for (i32 j = 0; j < COLUMNS; ++j) sums[i][j] = 0;
  }

  // A buffer is written only after the barrier that follows its last use.
  READ_SLAB(start, true)
  for (idx first = start, buffer = 0; first < end; first += DEPTH, buffer ^= 1) {
    WRITE_SLAB(A, a_slabs[buffer], a_next)
    WRITE_SLAB(B, b_slabs[buffer], b_next)
    BARRIER();
    if (first + DEPTH < end) READ_SLAB(first + DEPTH, false)
    UNROLL for (i32 k = 0; k < DEPTH; ++k) {
      A left[ROWS], right[COLUMNS];
      UNROLL for (i32 i = 0; i < ROWS; ++i) left[i] = a_slabs[buffer][k][OWN_ROW(i)];
      UNROLL for (i32 j = 0; j < COLUMNS; ++j) right[j] = b_slabs[buffer][k][OWN_COLUMN(j)];
      UNROLL for (i32 i = 0; i < ROWS; ++i) {
        UNROLL for (i32 j = 0; j < COLUMNS; ++j) sums[i][j] = MULTIPLY_ADD(left[i], right[j], sums[i][j]);
      }
    }
  }

  UNROLL for (i32 i = 0; i < ROWS; ++i) {
    UNROLL for (i32 j = 0; j < COLUMNS; j += RESULT_WIDTH) {
      const idx row = first_row + OWN_ROW(i), column = first_column + OWN_COLUMN(j);
      if (row >= rows || column >= columns) continue;
      ResultPack pack;
      UNROLL for (i32 k = 0; k < RESULT_WIDTH; ++k) {
        const idx own_column = column + k;
        APPLY_EPILOGUE(sums[i][j + k], part, row, own_column);
        pack.at[k] = T_STORE(sums[i][j + k]);
      }
      PACK_AT(ResultPack, result_element(part, row, column)) = pack;
    }
  }
}

// Adds up what `product` left: [batches, pieces, rows, columns].
KERNEL void finish_product(GLOBAL const T* parts, idx count, idx rows, idx columns, idx pieces) {
  if (ITEM >= count) return;
  const idx area = rows * columns;
  const idx batch = ITEM / area;
  T sum = 0;
  for (idx part = 0; part < pieces; ++part) sum += parts[(batch * pieces + part) * area + ITEM % area];
  FINISH(sum, batch, ITEM % area / columns, ITEM % columns);
}
