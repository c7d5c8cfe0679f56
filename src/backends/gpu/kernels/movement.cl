// T is any type of the elements' size.
#include "functions.cl"

// Reads down columns and writes along rows, a tile at a time, so that both are coalesced.
KERNEL void transpose(GLOBAL const T* from, GLOBAL T* into, idx rows, idx columns) {
  SHARED T tile[TILE][TILE + 1];  // the extra column spreads a column over the banks
  const idx across = (columns + TILE - 1) / TILE;
  const idx down = (rows + TILE - 1) / TILE;
  const idx column = GROUP % across * TILE;
  const idx row = GROUP / across % down * TILE;
  const idx batch = GROUP / across / down;
  const i32 inner = LANE % TILE;
  for (i32 outer = LANE / TILE; outer < TILE; outer += GROUP_SIZE / TILE) {
    if (row + inner < rows && column + outer < columns) {
      tile[outer][inner] = from_element(batch, row + inner, column + outer);
    }
  }
  BARRIER();
  for (i32 outer = LANE / TILE; outer < TILE; outer += GROUP_SIZE / TILE) {
    if (row + outer < rows && column + inner < columns) {
      into_element(batch, row + outer, column + inner) = tile[inner][outer];
    }
  }
}

// `from_at` leaves out the axis of `extent` and `stride`.
KERNEL void gather(GLOBAL const T* from, GLOBAL const i64* indices, GLOBAL T* into, idx count, idx extent,
                   idx stride) {
  if (ITEM >= count) return;
  const i64 index = indices[indices_at(ITEM)];
  const idx position = (idx)POSITION(index, extent, -1);
  into[into_at(ITEM)] = position < 0 ? 0 : from[from_at(ITEM) + position * stride];
}

// `axes` has, from the innermost: the result's extent and stride, the margin before, and the operand's extent
// and stride. `mode` is a Pad::Mode: constant, edge, reflect, wrap or symmetric.
KERNEL void pad(GLOBAL const T* from, GLOBAL const T* fill, GLOBAL T* into, GLOBAL const i64* axes, idx count,
                idx rank, idx mode) {
  if (ITEM >= count) return;
  idx rest = ITEM;
  idx source = 0;
  idx target = 0;
  bool is_margin = false;
  for (idx axis = 0; axis < rank; ++axis, axes += 5) {
    const idx position = rest % (idx)axes[0];
    const idx extent = (idx)axes[3];
    idx at = position - (idx)axes[2];
    rest /= (idx)axes[0];
    if (at < 0 || at >= extent) {
      is_margin = true;
      if (mode <= 1 || extent == 1) {
        at = at < 0 ? 0 : extent - 1;
      } else {
        const idx repeats_edge = mode == 2 ? 0 : 1;
        const idx period = mode == 3 ? extent : 2 * (extent - 1 + repeats_edge);
        at = (at % period + period) % period;
        if (at >= extent) at = period - repeats_edge - at;
      }
    }
    source += at * (idx)axes[4];
    target += position * (idx)axes[1];
  }
  into[target] = mode == 0 && is_margin ? *fill : from[source];
}

// A move is a position in `from` and one in `into`.
KERNEL void shuffle(GLOBAL const T* from, GLOBAL T* into, GLOBAL const i64* moves, idx count) {
  if (ITEM < count) into[moves[2 * (i64)ITEM + 1]] = from[moves[2 * (i64)ITEM]];
}
