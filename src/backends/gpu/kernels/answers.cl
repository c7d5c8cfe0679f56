// With SUMS, these kernels compute the Bethe estimate of log Z. Without it, they decode an assignment and
// score it.
#include "factors.cl"
#include "teams.cl"

#define EDGE_OF(block, place, i) edges[block.edges + (i) * BLOCK + (place) % BLOCK]

#if SUMS

// The cavity is not normalised: term_of_factor subtracts the logarithm of the belief's sum.
FUNCTION f64 cavity_at(const Case* one, Slot slot, i32 factor, i32 state) {
  const f64 belief = log_at(one->beliefs + one->sources[slot.sources + factor], slot.states, state);
  return CAVITY_OF(belief, log_at(one->messages + message_of(slot, factor), slot.states, state));
}

FUNCTION f64 term_of_factor(const Case* one, Group group, i32 factor) {
  const Slot front = one->slots[group.first_slot];
  f64 term = -INF;
  for (i32 state = 0; state < front.states; ++state) {
    term = combine_logs(term, message_at(one, group, factor, 0, state) + cavity_at(one, front, factor, state));
  }
  for (i32 i = 0; i < group.arity; ++i) {
    const Slot slot = one->slots[group.first_slot + i];
    GLOBAL const T* belief = one->beliefs + one->sources[slot.sources + factor];
    f64 total = 0;
    for (i32 state = 0; state < slot.states; ++state) total += exp((f64)log_at(belief, slot.states, state));
    term -= log(total);
  }
  return term;
}

#else

FUNCTION f64 cavity_at(const Case* one, Slot slot, i32 factor, i32 state) {
  const i32 decided = one->decided[one->sources[slot.sources + factor]];
  return decided < 0 ? plain_cavity_at(one, slot, factor, state) : state == decided ? 0 : -INF;
}

FUNCTION f64 term_of_factor(const Case* one, Group group, i32 factor) {
  return decided_weight(one, group, factor, -1, 0);
}

#endif

// Defines `found`: the last of `count` entries of `list` whose `field`, which rises, is at most `value`.
#define FIND_LAST(found, list, count, field, value)                      \
  i32 found = 0;                                                         \
  for (i32 end = count; end - found > 1;) {                              \
    const i32 middle = found + (end - found) / 2;                        \
    if (list[middle].field <= (value)) found = middle; else end = middle; \
  }

// Sums a term for each variable, and one for each of the `padded_factors` that is not padding.
KERNEL void add_terms(GLOBAL const T* unaries, GLOBAL const T* messages, GLOBAL const T* beliefs,
                      GLOBAL const i32* decided, GLOBAL const u8* active, GLOBAL f64* partials,
                      GLOBAL const VariableBlock* blocks, GLOBAL const i32* edges, GLOBAL const i32* first_states,
                      GLOBAL const f64* priors, idx has_priors, idx cases, idx parts, idx team_size, idx places,
                      idx padded_factors, idx group_count, idx state_count, idx message_size, idx belief_size) {
  SHARED f64 sums[GROUP_SIZE];
  LOCATE_TEAM();
  unaries += number * state_count;
  const Case one = CASE_OF(messages + number * message_size, beliefs + number * belief_size,
                           SUMS ? decided : decided + number * belief_size);
  f64 sum = 0;
  FOR_OWN(place, places) {
    const VariableBlock block = blocks[place / BLOCK];
    const i32 first = first_states[place];
    if (first < 0) continue;
#if SUMS
    f64 term = -INF;
    for (i32 state = 0; state < block.states; ++state) {
      f64 total = UNARY_AT(first + state);
      for (i32 i = 0; i < block.degree; ++i) total += log_at(one.messages + EDGE_OF(block, place, i), block.states, state);
      term = combine_logs(term, total);
    }
    sum += term;
#else
    sum += UNARY_AT(first + one.decided[block.beliefs + place % BLOCK]);
#endif
  }
  FOR_OWN(item, padded_factors) {
    FIND_LAST(found, groups, group_count, values, item);
    const Group group = groups[found];
    if (item - group.values < group.count) sum += term_of_factor(&one, group, (i32)item - group.values);
  }
  COMBINE_TEAM(sum, ADD, sums, member, team_size, 1);
  if (is_wanted && member == 0) partials[team] = sum;
}

KERNEL void undecide(GLOBAL i32* decided, idx count) {
  if (ITEM < count) decided[ITEM] = -1;
}

// Adds to `totals`, which lie BLOCK apart, what the factor of `edge` says given the other variables that are
// decided so far. A weight counts as at least `least`.
FUNCTION void add_message_given(const Case* one, GLOBAL const Group* groups, i32 slot_count, i32 edge, f64 least,
                                GLOBAL f64* totals) {
  FIND_LAST(found, one->slots, slot_count, messages, edge);
  const Slot slot = one->slots[found];
  const Group group = groups[slot.group];
  const i32 factor = (edge - slot.messages) / (rows_of(slot.states) * BLOCK) * BLOCK + edge % BLOCK;
  const i32 own = found - group.first_slot;
  i32 known = 0;
  for (i32 i = 0; i < group.arity; ++i) {
    known += i != own && one->decided[one->sources[one->slots[group.first_slot + i].sources + factor]] >= 0;
  }
  for (i32 state = 0; state < slot.states; ++state) {
    totals[state * BLOCK] += known == 0                 ? log_at(one->messages + edge, slot.states, state)
                             : known + 1 == group.arity ? fmax(decided_weight(one, group, factor, own, state), least)
                                                        : message_at(one, group, factor, own, state);
  }
}

// The variables of a level share no factor, and come after all their neighbours that are earlier in the
// graph's order. `level_starts` point into `order`. A case with several `parts` is given only one level.
//
// With IMPROVES, all are decided already, and a case has one part. Its variables move to better states, pass
// after pass, until none can.
KERNEL void decode_levels(GLOBAL const T* unaries, GLOBAL const T* messages, GLOBAL const T* beliefs,
                          GLOBAL const u8* active, GLOBAL i64* assignment, GLOBAL i32* decided, GLOBAL f64* scratch,
                          GLOBAL const i32* order, GLOBAL const i32* level_starts, GLOBAL const i32* variables,
                          GLOBAL const VariableBlock* blocks, GLOBAL const i32* edges, GLOBAL const i32* first_states,
                          GLOBAL const f64* priors, idx has_priors, idx parts, idx first_level, idx end_level,
                          idx slot_count, idx variable_count, idx state_count, idx message_size, idx belief_size) {
  const i64 number = GROUP / parts;
  unaries += number * state_count;
  decided += number * belief_size;
  const Case one = CASE_OF(messages + number * message_size, beliefs + number * belief_size, decided);
#if IMPROVES
  SHARED i32 moves[GROUP_SIZE];
#endif
  for (i32 pass = 0; pass < MOST_PASSES; ++pass) {
    i32 moved = 0;
    for (idx level = first_level; level < end_level; ++level) {
      for (idx turn = level_starts[level] + GROUP % parts * GROUP_SIZE + LANE; turn < level_starts[level + 1];
           turn += parts * GROUP_SIZE) {
        const i32 place = order[turn];
        const VariableBlock block = blocks[place / BLOCK];
        const i32 own = block.beliefs + place % BLOCK;
        i32 best = 0;
        if (active[number]) {
          GLOBAL f64* const totals = scratch + 2 * (number * belief_size + block.beliefs) + place % BLOCK;
          for (i32 state = 0; state < block.states; ++state) totals[state * BLOCK] = UNARY_AT(first_states[place] + state);
          for (i32 i = 0; i < block.degree; ++i) {
            const i32 edge = EDGE_OF(block, place, i);
            if (edge >= BLOCK) add_message_given(&one, groups, slot_count, edge, IMPROVES ? PENALTY_OF_ZERO : -INF, totals);
          }
          i32 likeliest = 0;
          for (i32 state = 1; state < block.states; ++state) {
            if (totals[state * BLOCK] > totals[best * BLOCK]) best = state;
            if (log_at(one.beliefs + own, block.states, state) > log_at(one.beliefs + own, block.states, likeliest)) {
              likeliest = state;
            }
          }
#if IMPROVES
          if (!(totals[best * BLOCK] > totals[decided[own] * BLOCK])) best = decided[own];
          moved |= best != decided[own];
#else
          // Earlier choices have left this variable no possible state, so it takes the likeliest under its own
          // belief.
          if (!(totals[best * BLOCK] > -INF)) best = likeliest;
#endif
        }
        decided[own] = best;
        assignment[number * variable_count + variables[place]] = best;
      }
      GLOBAL_BARRIER();
    }
#if IMPROVES
    COMBINE_GROUP(moved, ADD, moves);
#endif
    if (moved == 0) break;
  }
}
