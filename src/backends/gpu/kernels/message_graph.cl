// The structs of ops::MessageGraph as kernels see them, and functions that index them.
#include "factor_kinds.cl"

#define BLOCK 16

typedef struct {
  i32 states, beliefs, degree, edges;
} VariableBlock;

typedef struct {
  i32 states, messages, sources, group;
} Slot;

typedef struct {
  u8 kind;
  i32 first_slot, arity, count, values, states, reach;
  f64 span;
} Group;

FUNCTION i32 rows_of(i32 states) { return states == 2 ? 1 : states; }

FUNCTION i32 message_of(Slot slot, i32 factor) {
  return slot.messages + factor / BLOCK * rows_of(slot.states) * BLOCK + factor % BLOCK;
}

// Entry `i` of a list of positions. For each block of the list, `runs` has the first position if the rest are
// consecutive, and otherwise -1. So on a lattice, the list itself is hardly read.
FUNCTION i32 position_in(GLOBAL const i32* list, GLOBAL const i32* runs, u32 i) {
  const i32 first = runs[i / BLOCK];
  return first >= 0 ? first + (i32)(i % BLOCK) : list[i];
}

// The logarithm for one state of a message or belief.
FUNCTION T log_at(GLOBAL const T* rows, i32 states, i32 state) {
  if (states != 2) return rows[state * BLOCK];
  const T odds = state == 1 ? rows[0] : -rows[0];
  return odds > 0 ? 0 : odds;
}

// These serve f32 and f64, and repeat their arguments.
#define CAVITY_OF(belief, message) (isinf(belief) ? (belief) : (belief) - (message))
#define SATURATE(x) (isinf(x) ? (x) : (x) > LARGEST_MESSAGE ? LARGEST_MESSAGE : (x) < -LARGEST_MESSAGE ? -LARGEST_MESSAGE : (x))

// A variable's unary for one state, with the factors over it alone.
#define UNARY_AT(state) ((f64)unaries[state] + (has_priors ? priors[state] : 0))

// For kernels with `count` work-items in each case. It defines the case's `number`, and the `item` within the
// case.
#define LOCATE_IN_CASE(count)              \
  if (ITEM >= cases * (count)) return;     \
  const i64 number = ITEM / (count);       \
  const i32 item = (i32)(ITEM % (count))

// For kernels that combine a value over each case. A case has `parts`, and a team of `team_size` takes each.
#define LOCATE_TEAM()                      \
  const idx team = ITEM / team_size;       \
  const i32 member = LANE % team_size;     \
  const i64 number = team / parts;         \
  const bool is_wanted = number < cases && active[number]

#define FOR_OWN(item, count) \
  for (i64 item = team % parts * team_size + member; is_wanted && item < (count); item += parts * team_size)
