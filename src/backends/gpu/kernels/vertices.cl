// What a compute set needs beside its codelets. `own` is the start of its own state, and `bag` that of
// another slot. vertices.cpp declares the same structs.

typedef struct {
  i64 span, offset, size;
} Link;

// Fills in FieldSpans. Only on CUDA does an address keep its meaning from one kernel to the next.
KERNEL void link_fields(GLOBAL u8* own, GLOBAL u8* bag, GLOBAL const Link* links, idx count) {
  if (ITEM >= count) return;
  const Link link = links[ITEM];
  GLOBAL u64* const span = (GLOBAL u64*)(own + link.span);
  span[0] = (u64)(bag + link.offset);
  span[1] = link.size;
}

typedef struct {
  i64 first_item, staged, offset, stride;
} Move;

// A work-item copies one element to its staging, or back.
KERNEL void stage_views(GLOBAL u8* own, GLOBAL T* bag, GLOBAL const Move* moves, idx move_count, idx count,
                        idx goes_back) {
  if (ITEM >= count) return;
  idx found = 0;
  for (idx end = move_count; end - found > 1;) {
    const idx middle = found + (end - found) / 2;
    if (moves[middle].first_item <= ITEM) found = middle; else end = middle;
  }
  const Move move = moves[found];
  GLOBAL T* const staged = (GLOBAL T*)(own + move.staged) + (ITEM - move.first_item);
  GLOBAL T* const element = bag + move.offset + (ITEM - move.first_item) * move.stride;
  if (goes_back) *element = *staged; else *staged = *element;
}
