#include "functions.cl"

// Whether the key `low` of position `i` goes before the key `high` of `j`. NaN is the largest.
FUNCTION bool precedes(T_value low, T_value high, idx i, idx j) {
  if (low < high || high < low) return low < high;
  return (low != low) == (high != high) ? i < j : high != high;
}

// One pass of a stable merge sort of each line's positions, from runs of `width`. Each position finds its place
// by a binary search of the other run. `from` is not read in the first pass.
KERNEL void merge(GLOBAL const T* keys, GLOBAL const i64* from, GLOBAL i64* into, idx count, idx length,
                  idx width, idx descending) {
  if (ITEM >= count) return;
  const idx line = ITEM / length;
  const idx place = ITEM % length;
  const idx start = line * length;
  const idx mine = width == 1 ? place : (idx)from[ITEM];
  const T_value key = T_LOAD(keys_element(0, line, mine));

  const idx run = place / width;
  const idx others = run % 2 == 1 ? (run - 1) * width : MINIMUM((run + 1) * width, length);
  idx low = others;
  idx high = others + MINIMUM(width, length - others);
  while (low < high) {
    const idx middle = low + (high - low) / 2;
    const idx other = width == 1 ? middle : (idx)from[start + middle];
    const T_value other_key = T_LOAD(keys_element(0, line, other));
    if (precedes(descending ? key : other_key, descending ? other_key : key, other, mine)) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  into[start + (run - run % 2) * width + place % width + (low - others)] = mine;
}

KERNEL void find_rows(GLOBAL const T* indices, GLOBAL T* rows, idx count, idx extent) {
  if (ITEM >= count) return;
  const i64 index = indices[indices_at(ITEM)];
  rows[ITEM] = POSITION(index, extent, -1);
}

// `order` sorts the updates by their `rows`. The work-item of a row's first update applies all of that row's
// updates, in their order.
KERNEL void scatter(GLOBAL const T* updates, GLOBAL const i64* rows, GLOBAL const i64* order, GLOBAL T* into,
                    idx count, idx columns) {
  const idx column = ITEM % columns;
  idx turn = ITEM / columns;
  if (turn >= count) return;
  const i64 row = rows[order[turn]];
  if (row < 0 || (turn > 0 && rows[order[turn - 1]] == row)) return;
  T_value total = T_LOAD(into_element(0, (idx)row, column));
  for (; turn < count && rows[order[turn]] == row; ++turn) {
    const T_value update = T_LOAD(updates_element(0, (idx)order[turn], column));
    total = COMBINED;
  }
  into_element(0, (idx)row, column) = T_STORE(total);
}
