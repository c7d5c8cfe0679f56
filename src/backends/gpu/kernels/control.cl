// The kernels that write to the Control block.
#include "functions.cl"

KERNEL void halt_if(GLOBAL const u8* predicate, i32 when) {
  if ((*predicate != 0) == when) control->halted = 1;
}

KERNEL void buffer_send(GLOBAL const u8* data, i32 bytes) {
  append_send(control, step_number, data, bytes);
}

FUNCTION i32 is_among(i32 status, GLOBAL const i32* failures, i32 failure_count) {
  for (i32 i = 0; i < failure_count; ++i) {
    if (failures[i] == status) return 1;
  }
  return 0;
}

// Only the first failure is recorded, so that the message is the same in every run.
KERNEL void check_status(GLOBAL const i32* from, GLOBAL i32* into, idx count, GLOBAL const i32* failures,
                         i32 failure_count) {
  if (ITEM >= count) return;
  const i32 status = into[into_at(ITEM)] = from[from_at(ITEM)];
  if (!is_among(status, failures, failure_count)) return;
  idx first = 0;
  while (!is_among(from[from_at(first)], failures, failure_count)) ++first;
  if (first == ITEM) FAULT(FAILED, status, first);
}
