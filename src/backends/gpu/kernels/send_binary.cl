// The messages of factors over binary variables that need no scratch.
#include "send.cl"

// Returns the log-odds that a pairwise factor sends, given the log-odds of the other variable's cavity. `tXY`
// is the table's entry where that variable is in state X, and the receiver in state Y.
FUNCTION T pass_logs(T cavity, T t00, T t01, T t10, T t11) {
  const bool is_one = cavity > 0;
  const T depth = -fabs(cavity);
  const T likely0 = is_one ? t10 : t00, unlikely0 = is_one ? t00 : t10;
  const T likely1 = is_one ? t11 : t01, unlikely1 = is_one ? t01 : t11;
#if SUMS
  // The table's span is narrow, so an underflow of `small` is harmless unless it is a sum's only term. In
  // that case it is added as a logarithm.
  const T small = exp(depth);
  const T sum0 = likely0 > 0 ? fma(unlikely0, small, likely0) : unlikely0;
  const T sum1 = likely1 > 0 ? fma(unlikely1, small, likely1) : unlikely1;
  return log(sum1 / sum0) + ((likely1 > 0 ? 0 : depth) - (likely0 > 0 ? 0 : depth));
#else
  return fmax(likely1, unlikely1 + depth) - fmax(likely0, unlikely0 + depth);
#endif
}

// Sends the messages of one Group. The pointers to lists start at the Group's entries, and those of its
// second slot are `padded` further.
KERNEL void send_pairs(GLOBAL T* messages, GLOBAL T* beliefs, GLOBAL const u8* active, GLOBAL const i32* sources,
                       GLOBAL const i32* source_runs, GLOBAL const i64* packed_starts, GLOBAL const T* packed,
                       idx cases, idx message_size, idx belief_size, idx first_message, idx count, idx padded,
                       idx updates_beliefs, T damping, T most_odds) {
  LOCATE_IN_CASE(padded);
  if (item >= count || !active[number]) return;
  GLOBAL T* const message0 = messages + number * message_size + first_message + item;
  GLOBAL T* const message1 = message0 + padded;
  GLOBAL T* const belief0 = beliefs + number * belief_size + position_in(sources, source_runs, item);
  GLOBAL T* const belief1 = beliefs + number * belief_size + position_in(sources, source_runs, item + padded);
  const i32 pitch = count < BLOCK ? count : BLOCK;
  packed += packed_starts[item / BLOCK] + item % BLOCK;
  const T t00 = packed[0], t01 = packed[pitch], t10 = packed[2 * pitch], t11 = packed[3 * pitch];
  const T old0 = *message0, old1 = *message1, b0 = *belief0, b1 = *belief1;
#if AS_ODDS
  if (fmax(b0, b1) > most_odds || fmin(b0, b1) * most_odds < 1) return;
  // The cavity's odds are belief / message, so its states 0 and 1 are weighted by the old message and the
  // belief.
  T fresh0 = fma(t11, b1, t10 * old1) / fma(t01, b1, t00 * old1);
  T fresh1 = fma(t11, b0, t01 * old0) / fma(t10, b0, t00 * old0);
  if (damping > 0) {
    fresh0 = exp(damping * log(old0) + (1 - damping) * log(fresh0));
    fresh1 = exp(damping * log(old1) + (1 - damping) * log(fresh1));
  }
  *message0 = fresh0;
  *message1 = fresh1;
  if (updates_beliefs) {
    *belief0 = b0 * (fresh0 / old0);
    *belief1 = b1 * (fresh1 / old1);
  }
#else
  const T cavity0 = CAVITY_OF(b0, old0), cavity1 = CAVITY_OF(b1, old1);
  store_message(message0, belief0, old0, cavity0, pass_logs(cavity1, t00, t10, t01, t11), damping, updates_beliefs);
  store_message(message1, belief1, old1, cavity1, pass_logs(cavity0, t00, t01, t10, t11), damping, updates_beliefs);
#endif
}

// Clauses and parity checks. A variable's confidence is the log-odds that its literal is false (in a clause),
// or that it is in its likelier state (in a parity check). `doubt_of` maps a confidence to a term that adds
// up over variables: for parity checks it is Gallager's phi(x) = -log tanh(x / 2). The doubt of a message is
// the sum of the other variables' doubts.

// Above this confidence, a doubt is proportional to exp(-confidence) to working precision, so a common factor
// can be taken out.
#define SURE (sizeof(T) == 4 ? (T)30 : (T)60)

FUNCTION T excess_of(T confidence) { return fmax(confidence - SURE, (T)0); }

// Returns the doubt, scaled by exp(excess_of(least)) so that it does not underflow.
FUNCTION T doubt_of(bool is_clause, T confidence, T least) {
  if (confidence == INF) return 0;
  const T x = least > SURE ? confidence - least + SURE : confidence;
  return is_clause ? fmax(-x, (T)0) + log1p(exp(-fabs(x))) : log1p(2 / expm1(x));
}

FUNCTION T confidence_from(bool is_clause, T doubt) {
  return is_clause ? -log(-expm1(-doubt)) : log1p(2 / expm1(doubt));
}

// The slots of binary variables are evenly spaced. This defines `message`, `belief`, `cavity` and
// `confidence`.
#define LOAD_SLOT(i)                                                                             \
  GLOBAL T* const message = messages + front.messages + (i) * padded + factor;                   \
  GLOBAL T* const belief = beliefs + sources[front.sources + (i) * padded + factor];             \
  const T cavity = CAVITY_OF(*belief, *message);                                                 \
  const T confidence = is_clause ? -cavity * packed[(i64)(i) * pitch] : fabs(cavity)

KERNEL void send_constraints(GLOBAL T* messages, GLOBAL T* beliefs, GLOBAL const u8* active,
                             GLOBAL const Chunk* chunks, GLOBAL const Group* groups, GLOBAL const Slot* slots,
                             GLOBAL const i32* sources, GLOBAL const i64* packed_starts, GLOBAL const T* packed,
                             idx cases, idx message_size, idx belief_size, idx chunk_count, idx updates_beliefs,
                             T damping) {
  LOCATE_FACTOR();
  const bool is_clause = group.kind == CLAUSE;
  const Slot front = slots[group.first_slot];
  const i32 padded = slots[group.first_slot + 1].sources - front.sources;

  T least = INF, next = INF;
  i32 least_sure = 0;
  bool is_unmet = packed[0] < 0;  // whether the likelier states fail a parity check
  for (i32 i = 0; i < group.arity; ++i) {
    LOAD_SLOT(i);
    if (confidence < least) least_sure = i;
    next = fmin(next, fmax(least, confidence));
    least = fmin(least, confidence);
    is_unmet ^= cavity > 0;
  }

#if SUMS
  // The largest doubt is kept apart. Another can then be taken out of the sum without losing digits.
  T rest = 0;
  for (i32 i = 0; i < group.arity; ++i) {
    LOAD_SLOT(i);
    if (i != least_sure) rest += doubt_of(is_clause, confidence, next);
  }
  const T largest = doubt_of(is_clause, least, least);
  const T rescaled_rest = rest * exp(excess_of(least) - excess_of(next));
#endif
  for (i32 i = 0; i < group.arity; ++i) {
    LOAD_SLOT(i);
    const T others = confidence == least ? next : least;
#if SUMS
    const T own = doubt_of(is_clause, confidence, least);
    const T doubt = confidence == least ? rest : rescaled_rest + (largest > own ? largest - own : 0);
    const T size = confidence_from(is_clause, doubt) + excess_of(others);
#else
    const T size = fmax(others, (T)0);
#endif
    const bool favours_one = is_clause ? packed[(i64)i * pitch] > 0 : is_unmet != (cavity > 0);
    store_message(message, belief, *message, cavity, favours_one ? size : -size, damping, updates_beliefs);
  }
}
