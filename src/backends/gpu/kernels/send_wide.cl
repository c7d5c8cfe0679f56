// The messages of tables and distances over two variables whose states are too many for one work-item's
// registers. A group takes a block of factors, and each factor has a team, whose members have up to SHARE states
// of each variable. Sums are taken over weights, as in send_states.cl.
#include "send.cl"
#include "teams.cl"

#define ROOM LOCAL
#define AT(i) ((i) * BLOCK)
#define FOR for
#include "spread.cl"

#define TEAM (GROUP_SIZE / BLOCK)
#define MEMBER (LANE / BLOCK)
#define TEAM_TOTAL(value, COMBINE, shared) COMBINE_TEAM(value, COMBINE, shared, MEMBER, TEAM, BLOCK)
// Defines `state`, which is a member's `k`th.
#define FOR_SHARE(count) UNROLL for (i32 k = 0, state = MEMBER; k < SHARE; ++k, state += TEAM) if (state < (count))

KERNEL void send_wide_pairs(GLOBAL T* messages, GLOBAL T* beliefs, GLOBAL const u8* active,
                            GLOBAL const Chunk* chunks, GLOBAL const i64* packed_starts, GLOBAL const T* packed,
                            idx cases, idx message_size, idx belief_size, idx chunk_count, idx updates_beliefs,
                            T damping) {
  SHARED T arrays[3][SHARE * GROUP_SIZE];
  SHARED T shared[GROUP_SIZE];
  SHARED f64 wide_shared[GROUP_SIZE];
  const i64 number = GROUP / chunk_count;
  if (!active[number]) return;
  const Chunk chunk = chunks[GROUP % chunk_count];
  const Group group = groups[chunk.group];
  // Teams past the last factor repeat it, so that they still meet the barriers, and store nothing.
  const i32 factor = MINIMUM(chunk.first + LANE % BLOCK, group.count - 1);
  const i32 pitch = MINIMUM(group.count, BLOCK);
  packed += packed_starts[(group.values + chunk.first) / BLOCK] + factor % BLOCK;
  messages += number * message_size;
  beliefs += number * belief_size;
  LOCAL T* const weights = arrays[0] + LANE % BLOCK;
  LOCAL T* const sums = arrays[1] + LANE % BLOCK;
  LOCAL T* const beyond = arrays[2] + LANE % BLOCK;

  // Each message needs the old value of the other, so neither is stored until both are made.
  T first[SHARE], fresh[SHARE];
  UNROLL for (i32 k = 0; k < SHARE; ++k) fresh[k] = 0;
  ROLLED for (i32 own = 0; own < 2; ++own) {
    UNROLL for (i32 k = 0; k < SHARE; ++k) first[k] = fresh[k];
    const Slot from = slots[group.first_slot + 1 - own];
    const i32 states = group.states - from.states;
    GLOBAL const T* belief = beliefs + sources[from.sources + factor];
    GLOBAL const T* message = messages + message_of(from, factor);
    FOR_SHARE(from.states) fresh[k] = CAVITY_OF(belief[AT(state)], message[AT(state)]);
#if SUMS
    T top = -INF, depth = 0;
    FOR_SHARE(from.states) top = fmax(top, fresh[k]);
    TEAM_TOTAL(top, fmax, shared)
    FOR_SHARE(from.states) {
      if (fresh[k] > -INF) depth = fmax(depth, top - fresh[k]);
      fresh[k] = exp(fresh[k] - top);
    }
    TEAM_TOTAL(depth, fmax, shared)
#endif
    FOR_SHARE(from.states) weights[AT(state)] = fresh[k];
    BARRIER();

    if (group.kind == TABLE) {
      const i32 own_step = (own == 0 ? from.states : 1) * pitch, other_step = (own == 0 ? 1 : states) * pitch;
      FOR_SHARE(states) fresh[k] = NOTHING;
      for (i32 other = 0; other < from.states; ++other) {
        const T weight = weights[AT(other)];
        FOR_SHARE(states) fresh[k] = TIMES_PLUS(weight, packed[state * own_step + other * other_step], fresh[k]);
      }
    } else if (MEMBER == 0) {
      // This recurrence is short beside the exponentials and logarithms, which the team shares.
      spread(states, group.reach, packed, pitch, weights, sums, beyond);
    }
    BARRIER();

    T peak = NOTHING, least = ONE;
    FOR_SHARE(states) {
      if (group.kind != TABLE) fresh[k] = sums[AT(state)];
      peak = fmax(peak, fresh[k]);
      least = fmin(least, fresh[k]);
    }
    TEAM_TOTAL(peak, fmax, shared)
    const T scale = 1 / peak;
    FOR_SHARE(states) fresh[k] = SUMS ? log(fresh[k] * scale) : fresh[k] - peak;

#if SUMS
    // A message whose weights may have underflowed where it matters is made again in logarithms: once to find
    // its peak, and once to keep, since only f64 can hold it until then.
    TEAM_TOTAL(least, fmin, shared)
    const bool is_unsafe = least < SAFE_WEIGHT && (group.kind != TABLE || group.span + depth > SAFE_DEPTH);
    const Case one = CASE_OF(messages, beliefs, 0);
    f64 highest = -INF;
    ROLLED for (i32 state = MEMBER; is_unsafe && state < states; state += TEAM)
      highest = fmax(highest, pair_message(&one, group, factor, own, state));
    TEAM_TOTAL(highest, fmax, wide_shared)
    ROLLED for (i32 state = MEMBER; is_unsafe && state < states; state += TEAM) {
      const f64 redone = pair_message(&one, group, factor, own, state) - highest;
      sums[AT(state)] = (T)SATURATE(redone);
    }
    FOR_SHARE(is_unsafe ? states : 0) fresh[k] = sums[AT(state)];
#endif
  }
  GLOBAL_BARRIER();

  UNROLL for (i32 own = 0; own < 2; ++own) {
    const Slot slot = slots[group.first_slot + own];
    GLOBAL T* message = messages + message_of(slot, factor);
    GLOBAL T* belief = beliefs + sources[slot.sources + factor];
    FOR_SHARE(factor == chunk.first + LANE % BLOCK ? slot.states : 0) {
      const T old = message[AT(state)];
      const T cavity = updates_beliefs ? CAVITY_OF(belief[AT(state)], old) : 0;
      store_message(message + AT(state), belief + AT(state), old, cavity, own == 0 ? first[k] : fresh[k], damping,
                    updates_beliefs);
    }
  }
}
