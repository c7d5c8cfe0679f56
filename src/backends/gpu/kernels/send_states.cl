// The messages of tables and distances. Sums are taken over weights, and a factor whose weights may have
// underflowed where it matters is done again in logarithms.
//
// A large Group with few states has its shape compiled in, so that a factor's arrays are registers. The others
// share one kernel, and keep their arrays in scratch.
#include "send.cl"

#ifdef ARITY
#define HAS_FIXED_SHAPE
#define ROOM
#define AT(i) (i)
#define FOR UNROLL for
// A compiler unrolls from the inside, before it knows `count`.
#define FOR_EACH(i, count) UNROLL for (i32 i = 0; i < MOST_STATES; ++i) if (i < (count))
#define PITCH BLOCK
#if LINES <= 8
#define FOR_LINES UNROLL for
#else
#define FOR_LINES ROLLED for
#endif
#else
#define ROOM GLOBAL
#define AT(i) ((i) * BLOCK)
#define FOR for
#define FOR_EACH(i, count) for (i32 i = 0; i < (count); ++i)
#define PITCH pitch
#define FOR_LINES for
#define REACH group.reach
#define ARITY group.arity
#define STATES group.states
#define STATES_OF(i) slots[group.first_slot + (i)].states
#define IS_TABLE (group.kind == TABLE || group.states == 4)
#endif

#include "spread.cl"

// Registers have no addresses, so where the shape is fixed, these two look at each of the `states`.
FUNCTION T get(ROOM const T* array, i32 states, i32 state) {
#ifdef HAS_FIXED_SHAPE
  T found = array[0];
  FOR_EACH(each, states) {
    const T value = array[each];
    found = each == state ? value : found;
  }
  return found;
#else
  return array[AT(state)];
#endif
}

FUNCTION void set(ROOM T* array, i32 states, i32 state, T value) {
#ifdef HAS_FIXED_SHAPE
  FOR_EACH(each, states) {
    const T old = array[each];
    array[each] = each == state ? value : old;
  }
#else
  array[AT(state)] = value;
#endif
}

// Turns the rows of a cavity into a weight for each state. Returns the depth: how far the least finite
// logarithm lies below the largest.
FUNCTION T expand(GLOBAL const T* belief, GLOBAL const T* message, i32 states, ROOM T* weights) {
  T peak = -INF;
  FOR_EACH(state, states) {
    const i32 row = states == 2 ? 0 : state * BLOCK;
    const T cavity = CAVITY_OF(belief[row], message[row]);
    weights[AT(state)] = states == 2 ? fmin(state == 1 ? cavity : -cavity, (T)0) : cavity;
    peak = fmax(peak, weights[AT(state)]);
  }
  T depth = 0;
#if SUMS
  FOR_EACH(state, states) {
    const T below = weights[AT(state)] - peak;
    if (below > -INF) depth = fmax(depth, -below);
    weights[AT(state)] = exp(below);
  }
#endif
  return depth;
}

// Turns a weight for each state into the rows of a message, in place. Returns the least weight.
FUNCTION T compress(i32 states, ROOM T* sums) {
  T least = sums[0], peak = sums[0];
  FOR_EACH(state, states) {
    least = fmin(least, sums[AT(state)]);
    peak = fmax(peak, sums[AT(state)]);
  }
  if (states == 2) {
    sums[0] = SUMS ? log(sums[AT(1)] / sums[0]) : sums[AT(1)] - sums[0];
  } else {
    const T scale = 1 / peak;
    FOR_EACH(state, states) sums[AT(state)] = SUMS ? log(sums[AT(state)] * scale) : sums[AT(state)] - peak;
  }
  return least;
}

// A line of a table has a state for every slot but the last. Returns the product of those states' weights,
// leaving out the slot `skipped`.
FUNCTION T weight_of_line(Group group, GLOBAL const Slot* slots, ROOM const T* weights, u32 line, i32 skipped) {
  T product = ONE;
  i32 first = STATES - STATES_OF(ARITY - 1);
  FOR (i32 i = ARITY - 2; i >= 0; --i) {
    first -= STATES_OF(i);
    if (i != skipped) product = TIMES(product, get(weights + AT(first), STATES_OF(i), line % STATES_OF(i)));
    line /= STATES_OF(i);
  }
  return product;
}

// Makes every variable's sums in one pass over the table.
FUNCTION void walk_table(Group group, GLOBAL const Slot* slots, GLOBAL const T* entry, i32 pitch,
                         ROOM const T* weights, ROOM T* sums) {
  const i32 last = STATES - STATES_OF(ARITY - 1);
#ifdef HAS_FIXED_SHAPE
  const i32 lines = LINES;
#else
  i32 lines = 1;
  for (i32 i = 0; i + 1 < ARITY; ++i) lines *= STATES_OF(i);
#endif
  FOR (i32 at = 0; at < STATES; ++at) sums[AT(at)] = NOTHING;
  FOR_LINES (i32 line = 0; line < lines; ++line) {
    const T before = weight_of_line(group, slots, weights, line, -1);
    T total = NOTHING;
    FOR (i32 at = last; at < STATES; ++at, entry += PITCH) {
      const T value = *entry;
      sums[AT(at)] = TIMES_PLUS(before, value, sums[AT(at)]);
      total = TIMES_PLUS(weights[AT(at)], value, total);
    }
    i32 first = last;
    u32 digits = line;
    FOR (i32 i = ARITY - 2; i >= 0; --i) {
      first -= STATES_OF(i);
      const i32 state = digits % STATES_OF(i);
      const T so_far = get(sums + AT(first), STATES_OF(i), state);
      set(sums + AT(first), STATES_OF(i), state,
          TIMES_PLUS(weight_of_line(group, slots, weights, line, i), total, so_far));
      digits /= STATES_OF(i);
    }
  }
}

// Recomputes a factor's messages in f64 logarithms. Each slot's message is left in `rows`, where the slot's
// states begin.
FUNCTION void redo_in_logs(const Case* one, Group group, i32 factor, ROOM f64* rows) {
  ROLLED for (i32 i = 0; i < group.arity; ++i) {
    const i32 states = one->slots[group.first_slot + i].states;
    f64 peak = -INF;
    ROLLED for (i32 state = 0; state < states; ++state) {
      rows[AT(state)] = message_at(one, group, factor, i, state);
      peak = fmax(peak, rows[AT(state)]);
    }
    ROLLED for (i32 row = 0; row < rows_of(states); ++row) {
      const f64 fresh = states == 2 ? rows[AT(1)] - rows[0] : rows[AT(row)] - peak;
      rows[AT(row)] = SATURATE(fresh);
    }
    rows += AT(states);
  }
}

// The scratch has three arrays of `room` for each case, and the wide scratch has one.
KERNEL void send_states(GLOBAL T* messages, GLOBAL T* beliefs, GLOBAL const u8* active, GLOBAL const Chunk* chunks,
                        GLOBAL const i64* packed_starts, GLOBAL const T* packed, GLOBAL T* scratch,
                        GLOBAL f64* wide_scratch, idx cases, idx message_size, idx belief_size, idx chunk_count,
                        idx room, idx updates_beliefs, T damping) {
  LOCATE_FACTOR();
#ifdef HAS_FIXED_SHAPE
  T weights[STATES], sums[STATES], beyond[STATES / 2];
  f64 redone[STATES];
#else
  GLOBAL T* const weights = scratch + 3 * number * room + chunk.room + item % BLOCK;
  GLOBAL T* const sums = weights + room;
  GLOBAL T* const beyond = sums + room;
  GLOBAL f64* const redone = wide_scratch + number * room + chunk.room + item % BLOCK;
#endif

  // While this bound on the depth of a term is small, a sum of zero is exact, and not an underflow.
  T depth = IS_TABLE && group.span < SAFE_DEPTH ? (T)group.span : INF;
  FOR (i32 i = 0, first = 0; i < ARITY; first += STATES_OF(i), ++i) {
    const Slot slot = slots[group.first_slot + i];
    depth += expand(beliefs + sources[slot.sources + factor], messages + message_of(slot, factor), STATES_OF(i),
                    weights + AT(first));
  }
  if (IS_TABLE) {
    walk_table(group, slots, packed, pitch, weights, sums);
  } else {
    spread(STATES / 2, REACH, packed, PITCH, weights + AT(STATES / 2), sums, beyond);
    spread(STATES / 2, REACH, packed, PITCH, weights, sums + AT(STATES / 2), beyond);
  }
  T least = ONE;
  FOR (i32 i = 0, first = 0; i < ARITY; first += STATES_OF(i), ++i) {
    least = fmin(least, compress(STATES_OF(i), sums + AT(first)));
  }

#if SUMS
  if (least < SAFE_WEIGHT && depth > SAFE_DEPTH) {
    const Case one = CASE_OF(messages, beliefs, 0);
    redo_in_logs(&one, group, factor, redone);
    FOR (i32 at = 0; at < STATES; ++at) sums[AT(at)] = (T)redone[AT(at)];
  }
#endif

  FOR (i32 i = 0, first = 0; i < ARITY; first += STATES_OF(i), ++i) {
    const Slot slot = slots[group.first_slot + i];
    GLOBAL T* message = messages + message_of(slot, factor);
    GLOBAL T* belief = beliefs + sources[slot.sources + factor];
    // Only a binary belief can become NaN while its messages are numbers.
    const bool needs_cavity = updates_beliefs || STATES_OF(i) == 2;
    FOR_EACH(row, rows_of(STATES_OF(i))) {
      const T old = message[row * BLOCK];
      const T cavity = needs_cavity ? CAVITY_OF(belief[row * BLOCK], old) : 0;
      store_message(message + row * BLOCK, belief + row * BLOCK, old, cavity, sums[AT(first + row)], damping, updates_beliefs);
    }
  }
}
