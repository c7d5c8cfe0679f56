// The definition of each kind of factor, in f64 logarithms. It is slow, but right for weights of any
// magnitude.
#include "message_graph.cl"

// The graph's factors, and one case's rows.
typedef struct {
  GLOBAL const Slot* slots;
  GLOBAL const i32* sources;
  GLOBAL const u32* value_starts;
  GLOBAL const f64* logs;
  GLOBAL const T* messages;
  GLOBAL const T* beliefs;
  GLOBAL const i32* decided;  // for decoding: a state or -1, where each variable's belief begins
} Case;

#define CASE_OF(messages, beliefs, decided) {slots, sources, value_starts, logs, messages, beliefs, decided}

// The logarithm of what a variable tells a factor about one state. The file that includes this defines it.
FUNCTION f64 cavity_at(const Case* one, Slot slot, i32 factor, i32 state);

FUNCTION f64 plain_cavity_at(const Case* one, Slot slot, i32 factor, i32 state) {
  const i32 row = slot.states == 2 ? 0 : state * BLOCK;
  const f64 belief = one->beliefs[one->sources[slot.sources + factor] + row];
  const f64 cavity = CAVITY_OF(belief, one->messages[message_of(slot, factor) + row]);
  if (slot.states != 2) return cavity;
  const f64 odds = state == 1 ? cavity : -cavity;
  return odds > 0 ? 0 : odds;
}

// A NaN in either argument gives NaN.
FUNCTION f64 combine_logs(f64 a, f64 b) {
  const f64 high = MAXIMUM(a, b);
  const f64 gap = -fabs(a - b);
  return SUMS && gap > -40 ? high + log1p(exp(gap)) : high;
}

FUNCTION GLOBAL const f64* values_of(const Case* one, Group group, i32 factor) {
  return one->logs + one->value_starts[group.values + factor];
}

FUNCTION f64 cost_between(GLOBAL const f64* values, i32 a, i32 b) {
  return a == b ? 0 : fmin(values[0] * (a > b ? a - b : b - a), values[1]);
}

// Clauses and parity checks gather one bit from their variables, which must end as `goal_of`.
FUNCTION i32 next_bit(Group group, GLOBAL const f64* values, i32 slot, i32 bit, i32 state) {
  return group.kind == PARITY ? bit ^ state : state == values[slot] ? 1 : bit;
}
FUNCTION i32 goal_of(Group group, GLOBAL const f64* values) { return group.kind == PARITY ? (i32)values[0] : 1; }

// The logarithm of a factor's weight, with slot `own` in `own_state` and the others as decided.
FUNCTION f64 decided_weight(const Case* one, Group group, i32 factor, i32 own, i32 own_state) {
  GLOBAL const f64* values = values_of(one, group, factor);
  i32 so_far = 0;
  for (i32 i = 0; i < group.arity; ++i) {
    const Slot slot = one->slots[group.first_slot + i];
    const i32 state = i == own ? own_state : one->decided[one->sources[slot.sources + factor]];
    if (group.kind == DISTANCE && i == 1) return -cost_between(values, so_far, state);
    so_far = group.kind == TABLE || group.kind == DISTANCE ? so_far * slot.states + state
                                                           : next_bit(group, values, i, so_far, state);
  }
  return group.kind == TABLE ? values[so_far] : so_far == goal_of(group, values) ? 0 : -INF;
}

FUNCTION f64 table_message(const Case* one, Group group, i32 factor, i32 own, i32 own_state) {
  GLOBAL const f64* values = values_of(one, group, factor);
  f64 total = -INF;
  ROLLED for (i32 others = 0;; ++others) {
    i32 digits = others;
    i32 entry = 0;
    f64 cavities = 0;
    ROLLED for (i32 i = group.arity - 1, stride = 1; i >= 0; --i) {
      const Slot slot = one->slots[group.first_slot + i];
      const i32 state = i == own ? own_state : digits % slot.states;
      if (i != own) {
        digits /= slot.states;
        cavities += cavity_at(one, slot, factor, state);
      }
      entry += state * stride;
      stride *= slot.states;
    }
    if (digits > 0) return total;
    total = combine_logs(total, values[entry] + cavities);
  }
}

// For a distance, or a table over two variables.
FUNCTION f64 pair_message(const Case* one, Group group, i32 factor, i32 own, i32 own_state) {
  GLOBAL const f64* values = values_of(one, group, factor);
  const Slot other = one->slots[group.first_slot + 1 - own];
  const i32 states = group.states - other.states;
  f64 total = -INF;
  ROLLED for (i32 state = 0; state < other.states; ++state) {
    const i32 entry = own == 0 ? own_state * other.states + state : state * states + own_state;
    const f64 weight = group.kind == TABLE ? values[entry] : -cost_between(values, state, own_state);
    total = combine_logs(total, weight + cavity_at(one, other, factor, state));
  }
  return total;
}

FUNCTION f64 chain_message(const Case* one, Group group, i32 factor, i32 own, i32 own_state) {
  GLOBAL const f64* values = values_of(one, group, factor);
  const i32 first = next_bit(group, values, own, 0, own_state);
  f64 clear = first ? -INF : 0;
  f64 set = first ? 0 : -INF;
  ROLLED for (i32 i = 0; i < group.arity; ++i) {
    if (i == own) continue;
    const Slot slot = one->slots[group.first_slot + i];
    const i32 raising = next_bit(group, values, i, 0, 1);  // the state that sets the bit
    const f64 raises = cavity_at(one, slot, factor, raising);
    const f64 keeps = cavity_at(one, slot, factor, 1 - raising);
    const f64 flipped = set + raises;
    set = combine_logs(set + keeps, clear + raises);
    clear += keeps;
    if (group.kind == PARITY) {
      clear = combine_logs(clear, flipped);
    } else {
      set = combine_logs(set, flipped);
    }
  }
  return goal_of(group, values) ? set : clear;
}

// The logarithm of what a factor tells the variable in slot `own` about one state.
FUNCTION f64 message_at(const Case* one, Group group, i32 factor, i32 own, i32 state) {
  return group.kind == TABLE      ? table_message(one, group, factor, own, state)
         : group.kind == DISTANCE ? pair_message(one, group, factor, own, state)
                                  : chain_message(one, group, factor, own, state);
}
