// Lengths and seeds: a few numbers that would otherwise make the device wait for the host.

KERNEL void check_lengths(GLOBAL const i64* from, GLOBAL i64* into, idx count, i64 most) {
  if (ITEM >= count) return;
  const i64 length = from[from_at(ITEM)];
  const bool is_valid = length >= 0 && length <= most;
  into[into_at(ITEM)] = is_valid ? length : FAULT(BAD_LENGTH, length, 0);
}

// All the Engines of a Plan share its `entropy`, so each takes a ticket of its own.
KERNEL void next_seed(GLOBAL const u64* last, GLOBAL u64* next, GLOBAL i32* tickets, u64 entropy) {
  u64 seed = *last;
  if (seed == 0) {
    i32 ticket = 0;
    for (i32 seen; (seen = ATOMIC_CAS(tickets, ticket, (i32)((u32)ticket + 1))) != ticket;) ticket = seen;
    seed = entropy + ticket;
  }
  *next = seed * MULTIPLIER + INCREMENT;
}
