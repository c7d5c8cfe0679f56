// Matmul, and convolution as a matmul whose left operand is gathered as it is read (implicit GEMM).
//
// A group is SIDE x SIDE work-items, each with ROWS x COLUMNS sums in registers. Both operands pass through the
// group's memory SIDE of the depth at a time, and the next slab is read while this one is multiplied.
#include "epilogue.cl"

#define SIDE 16
#define TILE_ROWS (SIDE * ROWS)
#define TILE_COLUMNS (SIDE * COLUMNS)

// Of a slab, a work-item reads one depth of every SIDE-th row or column. Neighbouring work-items read
// neighbouring addresses.
#define DEPTH_LANE(along_depth) (along_depth ? LANE % SIDE : LANE / SIDE)
#define OTHER_LANE(along_depth) (along_depth ? LANE / SIDE : LANE % SIDE)

// Sums `piece` of the depth. If that is not all of it, the result is a batch of `pieces` for each product.
KERNEL void product(GLOBAL const L* a, GLOBAL const R* b, idx rows, idx columns, idx depth, idx pieces,
                    idx piece) {
  // The padding spreads a transposed store over the banks, and keeps rows aligned for wide loads.
  SHARED A a_slab[SIDE][TILE_ROWS + 4] ALIGNED;
  SHARED A b_slab[SIDE][TILE_COLUMNS + 4] ALIGNED;
  const idx across = (columns + TILE_COLUMNS - 1) / TILE_COLUMNS;
  const idx down = (rows + TILE_ROWS - 1) / TILE_ROWS;
  const idx first_column = GROUP % across * TILE_COLUMNS;
  const idx first_row = GROUP / across % down * TILE_ROWS;
  const idx part = GROUP / across / down;
  const idx batch = part / pieces;
  const idx begin = part % pieces * piece;
  const idx end = MINIMUM(begin + piece, depth);

  // Past an edge the last row or column is read again, and its sums are dropped.
  idx a_start[ROWS], b_start[COLUMNS], b_column[COLUMNS];
#ifdef CONVOLVES
  // A row is a pixel of the result, a batch is a group, and the depth runs over taps and then channels.
  idx z0[ROWS], y0[ROWS], x0[ROWS];
  idx tap = (begin + DEPTH_LANE(A_ALONG_DEPTH)) / channels;
  idx channel = (begin + DEPTH_LANE(A_ALONG_DEPTH)) % channels;
#endif
  UNROLL for (i32 i = 0; i < ROWS; ++i) {
    const idx row = MINIMUM(first_row + OTHER_LANE(A_ALONG_DEPTH) + SIDE * i, rows - 1);
#ifdef CONVOLVES
    x0[i] = row % out_x * stride_x - pad_x;
    y0[i] = row / out_x % out_y * stride_y - pad_y;
    z0[i] = row / out_x / out_y % out_z * stride_z - pad_z;
    a_start[i] = row / out_x / out_y / out_z * in_step_image + batch * channels * in_step_channel;
#else
    a_start[i] = a_batch_at(batch) + a_row_at(row);
#endif
  }
  UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
    b_column[j] = MINIMUM(first_column + OTHER_LANE(B_ALONG_DEPTH) + SIDE * j, columns - 1);
    b_start[j] = b_batch_at(batch) + b_column_at(b_column[j]);
  }

  A sums[ROWS][COLUMNS];
  UNROLL for (i32 i = 0; i < ROWS; ++i) {
    UNROLL for (i32 j = 0; j < COLUMNS; ++j) sums[i][j] = 0;
  }

  // Each iteration reads one slab, and multiplies the one before.
  for (idx first = begin; first < end + SIDE; first += SIDE) {
    A a_next[ROWS], b_next[COLUMNS];
    const idx a_depth = first + DEPTH_LANE(A_ALONG_DEPTH);
    const idx b_depth = first + DEPTH_LANE(B_ALONG_DEPTH);
    UNROLL for (i32 i = 0; i < ROWS; ++i) {
      a_next[i] = 0;
#ifdef CONVOLVES
      const idx x = x0[i] + tap % kernel_x * dilation_x;
      const idx y = y0[i] + tap / kernel_x % kernel_y * dilation_y;
      const idx z = z0[i] + tap / kernel_x / kernel_y % kernel_z * dilation_z;
      if (a_depth < end && x >= 0 && x < in_x && y >= 0 && y < in_y && z >= 0 && z < in_z) {
        a_next[i] = LEFT(a[a_start[i] + z * in_step_z + y * in_step_y + x * in_step_x + channel * in_step_channel]);
      }
#else
      if (a_depth < end) a_next[i] = LEFT(a[a_start[i] + a_column_at(a_depth)]);
#endif
    }
#ifdef CONVOLVES
    for (channel += SIDE; channel >= channels; channel -= channels) ++tap;
#endif
    UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
      b_next[j] = b_depth < end ? RIGHT(b[b_start[j] + b_row_at(b_depth / PER_ELEMENT)], batch, b_depth, b_column[j]) : 0;
    }

    if (first > begin) {
      UNROLL for (i32 k = 0; k < SIDE; ++k) {
        UNROLL for (i32 i = 0; i < ROWS; ++i) {
          UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
            sums[i][j] = MULTIPLY_ADD(a_slab[k][LANE / SIDE * ROWS + i], b_slab[k][LANE % SIDE * COLUMNS + j],
                                      sums[i][j]);
          }
        }
      }
    }
    BARRIER();
    UNROLL for (i32 i = 0; i < ROWS; ++i) {
      a_slab[DEPTH_LANE(A_ALONG_DEPTH)][OTHER_LANE(A_ALONG_DEPTH) + SIDE * i] = a_next[i];
    }
    UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
      b_slab[DEPTH_LANE(B_ALONG_DEPTH)][OTHER_LANE(B_ALONG_DEPTH) + SIDE * j] = b_next[j];
    }
    BARRIER();
  }

  UNROLL for (i32 i = 0; i < ROWS; ++i) {
    UNROLL for (i32 j = 0; j < COLUMNS; ++j) {
      const idx row = first_row + LANE / SIDE * ROWS + i;
      const idx column = first_column + LANE % SIDE * COLUMNS + j;
      if (row < rows && column < columns) FINISH(sums[i][j], part, row, column);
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
