// These kernels turn unaries into beliefs, and beliefs into marginals. A work-item takes one variable of one
// case. `first_states` has, for each place, where its variable's states begin in the list of all, or -1.
#include "message_graph.cl"
#include "teams.cl"

KERNEL void pack_unaries(GLOBAL const T* unaries, GLOBAL T* packed, GLOBAL const VariableBlock* blocks,
                         GLOBAL const i32* first_states, GLOBAL const f64* priors, idx has_priors, idx cases,
                         idx places, idx state_count, idx belief_size) {
  LOCATE_IN_CASE(places);
  const VariableBlock block = blocks[item / BLOCK];
  const i32 first = first_states[item];
  unaries += number * state_count;
  packed += number * belief_size + block.beliefs + item % BLOCK;
  f64 peak = -INF;
  for (i32 state = 0; first >= 0 && state < block.states; ++state) peak = fmax(peak, UNARY_AT(first + state));
  for (i32 row = 0; row < rows_of(block.states); ++row) {
    const f64 value = first < 0           ? 0
                      : block.states == 2 ? UNARY_AT(first + 1) - UNARY_AT(first)
                                          : UNARY_AT(first + row) - peak;
    packed[row * BLOCK] = (T)SATURATE(value);
  }
}

KERNEL void change_domain(GLOBAL T* values, GLOBAL const u8* active, idx cases, idx size, idx to_odds) {
  LOCATE_IN_CASE(size);
  if (active[number]) values[ITEM] = to_odds ? exp(values[ITEM]) : log(values[ITEM]);
}

KERNEL void find_marginals(GLOBAL const T* beliefs, GLOBAL const u8* active, GLOBAL T* marginals,
                           GLOBAL const VariableBlock* blocks, GLOBAL const i32* first_states, idx cases, idx places,
                           idx state_count, idx belief_size) {
  LOCATE_IN_CASE(places);
  const VariableBlock block = blocks[item / BLOCK];
  if (first_states[item] < 0) return;
  beliefs += number * belief_size + block.beliefs + item % BLOCK;
  marginals += number * state_count + first_states[item];
  T total = 0;
  for (i32 state = 0; state < block.states; ++state) total += exp(log_at(beliefs, block.states, state));
  for (i32 state = 0; state < block.states; ++state) {
    marginals[state] = active[number] ? exp(log_at(beliefs, block.states, state)) / total : 0;
  }
}

// The change of a belief is measured by the rule that is stated at ops::kWeightOfRise.

// Measures the rise of a log-probability. NaN, from a state that was and is impossible, counts as none.
FUNCTION T rise_of(T old, T fresh) {
  const T gain = fmin(fresh * (1 + ROUNDING), fresh + SHARE_OF_DEPTH * (fresh + DEPTH_OF_CERTAINTY)) - old;
  return gain > 0 ? fmin(gain, (T)1) * WEIGHT_OF_RISE : 0;
}

// Both measures of change are |fresh - old| / (1 + old) over some divisor, so finding the larger takes one
// division.
FUNCTION T change_of_odds(T old, T fresh) {
  return fabs(fresh - old) / ((1 + old) * fmin((1 + fresh) / 2, (fresh > old ? fresh : 1) * (1 / WEIGHT_OF_RISE)));
}

FUNCTION T change_of_pair(T old, T fresh) {
  const T before = exp(-fabs(old)), after = exp(-fabs(fresh));
  const T apart = (old > 0) == (fresh > 0) ? fabs(before - after) : 1 - before * after;
  return fmax(2 * apart / ((1 + before) * (1 + after)), rise_of(-fabs(old), -fabs(fresh)));
}

FUNCTION T change_of_rows(GLOBAL const T* old, GLOBAL const T* totals, T peak, i32 states) {
  T before = 0, after = 0, rise = 0, apart = 0;
  for (i32 row = 0; row < states * BLOCK; row += BLOCK) {
    before += exp(old[row]);
    after += exp(totals[row] - peak);
    rise = fmax(rise, rise_of(old[row], totals[row] - peak));
  }
  for (i32 row = 0; row < states * BLOCK; row += BLOCK) {
    apart += fabs(exp(totals[row] - peak) * before - exp(old[row]) * after);
  }
  return fmax(rise, apart / (before * after));
}

#define FOR_EDGES(edge) \
  _Pragma("unroll 4") for (i32 i = 0, edge = block.edges + lane; i < block.degree; ++i, edge += BLOCK)

// `totals` is scratch like the beliefs, for variables that are not binary. It may alias `beliefs` unless
// `measures` is set.
KERNEL void update_beliefs(GLOBAL const T* unaries, GLOBAL const T* messages, GLOBAL T* beliefs, GLOBAL T* totals,
                           GLOBAL const u8* active, GLOBAL f64* partials, GLOBAL const VariableBlock* blocks,
                           GLOBAL const i32* edges, GLOBAL const i32* edge_runs, idx cases, idx parts, idx team_size,
                           idx places, idx message_size, idx belief_size, idx measures, T most_message_odds,
                           T most_odds) {
  SHARED T changes[GROUP_SIZE];
  LOCATE_TEAM();
  messages += number * message_size;
  T change = 0;
  FOR_OWN(place, places) {
    const VariableBlock block = blocks[(u32)place / BLOCK];
    const i32 lane = (u32)place % BLOCK;
    const i64 at = number * belief_size + block.beliefs + lane;
    bool is_sound = true;
#if AS_ODDS
    T product = unaries[at], least = 1, most = 1;
    FOR_EDGES(edge) {
      const T message = messages[position_in(edges, edge_runs, edge)];
      product *= message;
      least = fmin(least, message);
      most = fmax(most, message);
    }
    is_sound = least * most_message_odds >= 1 && most <= most_message_odds && product * most_odds >= 1 &&
               product <= most_odds;
    if (measures) change = fmax(change, change_of_odds(beliefs[at], product));
    beliefs[at] = product;
#else
    if (block.states == 2) {
      T total = unaries[at];
      FOR_EDGES(edge) total += messages[position_in(edges, edge_runs, edge)];
      is_sound = !isnan(total);
      if (measures) change = fmax(change, change_of_pair(beliefs[at], total));
      beliefs[at] = total;
    } else {
      T peak = -INF;
      for (i32 row = 0; row < block.states * BLOCK; row += BLOCK) {
        T total = unaries[at + row];
        FOR_EDGES(edge) total += messages[edges[edge] + row];
        totals[at + row] = total;
        peak = MAXIMUM(peak, total);
      }
      is_sound = peak > -INF;
      if (measures) change = fmax(change, change_of_rows(beliefs + at, totals + at, peak, block.states));
      for (i32 row = 0; row < block.states * BLOCK; row += BLOCK) beliefs[at + row] = totals[at + row] - peak;
    }
#endif
    if (!is_sound) change = INF;
  }
  COMBINE_TEAM(change, fmax, changes, member, team_size, 1);
  if (is_wanted && member == 0) partials[team] = change;
}

// A group combines the parts of one case, into the largest of its parts' values, or `start` plus their sum. A
// case that is not active keeps its old maximum, or gets a sum of minus infinity.
KERNEL void combine_parts(GLOBAL const f64* partials, GLOBAL f64* results, GLOBAL const u8* active, idx parts,
                          idx adds, f64 start) {
  SHARED f64 values[GROUP_SIZE];
  const bool is_wanted = active[GROUP];
  f64 value = 0;
#define COMBINE_PARTS(a, b) (adds ? (a) + (b) : fmax(a, b))
  for (idx part = LANE; is_wanted && part < parts; part += GROUP_SIZE) {
    value = COMBINE_PARTS(value, partials[GROUP * parts + part]);
  }
  COMBINE_GROUP(value, COMBINE_PARTS, values);
  if (LANE == 0 && (is_wanted || adds)) results[GROUP] = is_wanted ? start + value : -INF;
}
