// What the kernels that send messages share. A work-item takes one factor of one case.
#include "factors.cl"

// A block of factors, in a launch that covers several Groups.
typedef struct {
  i32 group, first;
  i64 room;  // where its scratch begins, in each of a case's arrays
} Chunk;

// Defines `number`, `chunk`, `group`, `factor` and its `packed` values, which lie `pitch` apart. Moves
// `messages` and `beliefs` to the case.
#define LOCATE_FACTOR()                                                               \
  LOCATE_IN_CASE(chunk_count * BLOCK);                                                \
  const Chunk chunk = chunks[item / BLOCK];                                           \
  const Group group = groups[chunk.group];                                            \
  const i32 factor = chunk.first + item % BLOCK;                                      \
  if (factor >= group.count || !active[number]) return;                               \
  const i32 pitch = group.count < BLOCK ? group.count : BLOCK;                        \
  packed += packed_starts[(group.values + chunk.first) / BLOCK] + item % BLOCK;       \
  messages += number * message_size;                                                  \
  beliefs += number * belief_size

// The semiring, over weights for sums and over logarithms for maxima.
#if SUMS
#define NOTHING ((T)0)
#define ONE ((T)1)
#define TIMES(a, b) ((a) * (b))
#define TIMES_PLUS(a, b, c) fma(a, b, c)
#else
#define NOTHING ((T)-INF)
#define ONE ((T)0)
#define TIMES(a, b) ((a) + (b))
#define TIMES_PLUS(a, b, c) fmax((a) + (b), c)
#endif

// A term that has underflowed is lost in the rounding of a sum of at least SAFE_WEIGHT. SAFE_DEPTH is
// -log(SAFE_WEIGHT).
#define SAFE_WEIGHT (sizeof(T) == 4 ? (T)1e-28 : (T)1e-280)
#define SAFE_DEPTH (sizeof(T) == 4 ? 64 : 644)

FUNCTION f64 cavity_at(const Case* one, Slot slot, i32 factor, i32 state) {
  return plain_cavity_at(one, slot, factor, state);
}

// Damps and stores a row of a message, and may bring the belief up to date for the layers that follow.
FUNCTION void store_message(GLOBAL T* message, GLOBAL T* belief, T old, T cavity, T fresh, T damping, bool updates_belief) {
  if (damping > 0) fresh = damping * old + (1 - damping) * fresh;
  // A NaN cavity means that an earlier layer has met a contradiction. It must persist until the beliefs are
  // next checked.
  fresh = isnan(cavity) ? cavity : SATURATE(fresh);
  *message = fresh;
  if (updates_belief) *belief = cavity + fresh;
}
