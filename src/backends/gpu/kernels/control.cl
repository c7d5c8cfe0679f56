// One work-item's errands, on the Control block.

KERNEL void halt_if(GLOBAL const u8* predicate, i32 when) {
  if ((*predicate != 0) == when) control->halted = 1;
}

KERNEL void post(GLOBAL const u8* data, i32 bytes) {
  if (control->fault) return;  // what follows bad data is not to be trusted
  GLOBAL u8* letter = (GLOBAL u8*)(control + 1) + control->mail;
  *(GLOBAL i64*)letter = step_number;
  for (i32 i = 0; i < bytes; ++i) letter[8 + i] = data[i];
  control->mail += 8 + (bytes + 7) / 8 * 8;
}
