// TRW-S, as ops/labelling.hpp defines it. T is the type of messages, and U that of the given unaries.
#include "bits.cl"
#include "factor_kinds.cl"
#include "rounding_up.cl"
#include "teams.cl"

typedef struct {
  i32 states, unaries, first_link, first_later;
} Node;

typedef struct {
  i32 message, other, outgoing, incoming;
} Link;

// A run of nodes that no factor joins, with the most links that any has to either side.
typedef struct {
  i32 first, end, most_earlier, most_later;
} Front;

typedef struct {
  i64 values;
  i32 scope, kind;
} Factor;

// The positions of a distance's values.
#define SAME 0
#define STEP 1
#define CAP 2

#define FOR_STATES(state, count) for (i32 state = LANE % TEAM; state < (count); state += TEAM)

// Defines `rows`: `count` arrays of ROW numbers for each team. They are in `spill` only if they are very long.
#if ROW > GROUP_SIZE
#define ROWS_SPACE GLOBAL
#define TEAM_ROWS(R, count) GLOBAL R* const rows = (GLOBAL R*)spill + (i64)GROUP * (count) * ROW
#define TEAM_BARRIER() GLOBAL_BARRIER()
#else
#define ROWS_SPACE LOCAL
#define TEAM_ROWS(R, count)                 \
  SHARED R all_rows[(count) * GROUP_SIZE];  \
  LOCAL R* const rows = all_rows + LANE / TEAM * (count) * ROW
#define TEAM_BARRIER() BARRIER()
#endif

// A group takes a tile of one case, front after front, and a team takes a node.
#define LOCATE_TILE()                                 \
  SHARED f64 sums[GROUP_SIZE];                        \
  const i64 number = GROUP / tiles;                   \
  const idx tile = first_tile + GROUP % tiles;        \
  const i32 first_front = tile_fronts[tile];          \
  const i32 front_count = active[number] ? tile_fronts[tile + 1] - first_front : 0; \
  unaries += number * unary_size;                     \
  messages += number * message_size

FUNCTION i32 width_of(i32 states) { return (states + LANES - 1) & -LANES; }

FUNCTION T peak_of(ROWS_SPACE const T* logs, i32 count, i32 except) {
  T peak = -INF;
  for (i32 i = 0; i < count; ++i) peak = i == except ? peak : fmax(peak, logs[i]);
  return peak;
}

// See ops::share_of_belief.
FUNCTION f32 share_of_belief(i32 links) {
  const f32 share = (f32)(1.0 / max(links, 1));
  return (f64)share * links > 1 ? nextafter(share, 0.0f) : share;
}

// What a node of `states` tells the state `to` of a neighbour, whose rows have `pitch` numbers.
FUNCTION T message_to(Link link, GLOBAL const T* values, ROWS_SPACE const T* cavity, i32 states, i32 to, i32 pitch) {
  values += link.outgoing;
  T best = -INF;
  if (link.incoming >= 0) {
    for (i32 from = 0; from < states; ++from) best = fmax(best, add_up(cavity[from], values[from * pitch + to]));
    return best;
  }
  best = add_up(peak_of(cavity, states, to), values[CAP]);
  if (to < states) best = fmax(best, add_up(cavity[to], values[SAME]));
  for (i32 gap = 1; gap <= to || to + gap < states; ++gap) {
    const T weight = multiply_up(values[STEP], (T)gap);
    if (!(weight > values[CAP])) break;
    if (gap <= to && to - gap < states) best = fmax(best, add_up(cavity[to - gap], weight));
    if (to + gap < states) best = fmax(best, add_up(cavity[to + gap], weight));
  }
  return best;
}

KERNEL void reweight(GLOBAL const T* unaries, GLOBAL const T* values, GLOBAL T* messages, GLOBAL const u8* active,
                     GLOBAL const Node* nodes, GLOBAL const Link* links, GLOBAL const Front* fronts,
                     GLOBAL const i32* tile_fronts, GLOBAL f64* spill, GLOBAL f64* partials, idx unary_size,
                     idx message_size, idx tile_count, idx first_tile, idx tiles, idx is_forward) {
  TEAM_ROWS(T, 3);
  LOCATE_TILE();
  ROWS_SPACE T *const belief = rows, *const cavity = rows + ROW, *const fresh = rows + 2 * ROW;
  f64 bound = 0;
  for (i32 turn = 0; turn < front_count; ++turn) {
    const Front front = fronts[first_front + (is_forward ? turn : front_count - 1 - turn)];
    const bool has_node = front.first + LANE / TEAM < front.end;
    const i32 place = has_node ? front.first + LANE / TEAM : front.first;
    const Node node = nodes[place];
    const i32 states = has_node ? node.states : 0, end_link = nodes[place + 1].first_link;
    const i32 earlier = node.first_later - node.first_link, later = end_link - node.first_later;
    const i32 targets = !has_node ? 0 : is_forward ? later : earlier;
    const T share = share_of_belief(max(earlier, later));
    FOR_STATES(state, states) {
      T total = unaries[node.unaries + state];
      for (i32 i = node.first_link; i < end_link; ++i) total = add_up(total, messages[links[i].message + state]);
      belief[state] = total;
    }
    for (i32 i = 0; i < (is_forward ? front.most_later : front.most_earlier); ++i) {
      Link link = {0, 0, 0, 0};
      if (i < targets) link = links[(is_forward ? node.first_later : node.first_link) + i];
      const i32 far_states = i < targets ? nodes[link.other].states : 0;
      FOR_STATES(state, i < targets ? states : 0) {
        const T own = belief[state];
        cavity[state] = own > -INF ? add_up(multiply_up(share, own), -messages[link.message + state]) : own;
      }
      TEAM_BARRIER();
      FOR_STATES(to, far_states) fresh[to] = message_to(link, values, cavity, states, to, width_of(far_states));
      TEAM_BARRIER();
      const T peak = peak_of(fresh, far_states, -1);
      FOR_STATES(to, far_states) messages[link.message + to] = peak > -INF ? add_up(fresh[to], -peak) : peak;
      if (!is_forward && i < targets && LANE % TEAM == 0) bound = add_up_f64(bound, peak);
    }
    TEAM_BARRIER();
    const f64 kept = 1 - (f64)share * targets;
    if (!is_forward && has_node && kept > 0 && LANE % TEAM == 0)
      bound = add_up_f64(bound, multiply_up_f64(kept, peak_of(belief, states, -1)));
    GLOBAL_BARRIER();
  }
  COMBINE_GROUP(bound, add_up_f64, sums)
  if (LANE == 0) partials[number * tile_count + tile] = bound;
}

FUNCTION f64 weight_of(Link link, GLOBAL const T* values, i32 states, i32 own, i32 other) {
  if (link.incoming >= 0) return values[link.incoming + other * width_of(states) + own];
  values += link.outgoing;
  return own == other ? values[SAME] : fmax((f64)values[STEP] * max(own - other, other - own), (f64)values[CAP]);
}

// See ops::PairGraph::noise_for.
FUNCTION i32 noise_for(i32 node, f64 temperature) {
  const u64 golden = 0x9e3779b97f4a7c15, mixed = (bits_of_f64(temperature) + node) * golden;
  return (i32)((mixed ^ mixed >> 32) * golden >> (64 - NOISE_BITS));
}

KERNEL void choose_labels(GLOBAL const T* unaries, GLOBAL const T* values, GLOBAL const T* messages,
                          GLOBAL const u8* active, GLOBAL i32* labels, GLOBAL const f64* temperatures,
                          GLOBAL const Node* nodes, GLOBAL const Link* links, GLOBAL const Front* fronts,
                          GLOBAL const i32* tile_fronts, GLOBAL f64* spill, GLOBAL f64* partials,
                          GLOBAL f64* partial_moves, f64 penalty, idx node_count, idx unary_size, idx message_size,
                          idx tile_count, idx first_tile, idx tiles, idx takes_messages) {
  TEAM_ROWS(f64, 2);
  LOCATE_TILE();
  ROWS_SPACE f64 *const totals = rows, *const scores = rows + ROW;
  labels += number * node_count;
  const f64 temperature = temperatures[number];
  f64 score = 0, moves = 0;
  for (i32 turn = 0; turn < front_count; ++turn) {
    const Front front = fronts[first_front + turn];
    const bool has_node = front.first + LANE / TEAM < front.end;
    const i32 place = has_node ? front.first + LANE / TEAM : front.first;
    const Node node = nodes[place];
    FOR_STATES(state, has_node ? node.states : 0) {
      f64 total = scores[state] = unaries[node.unaries + state];
      for (i32 i = node.first_link; i < nodes[place + 1].first_link; ++i) {
        const Link link = links[i];
        const bool is_later = i >= node.first_later;
        total += fmax(is_later && takes_messages ? messages[link.message + state]
                                                 : weight_of(link, values, node.states, state, labels[link.other]), penalty);
        if (!is_later) scores[state] = total;
      }
      totals[state] = total + temperature * values[noise_for(place, temperature) + state];
    }
    TEAM_BARRIER();
    if (has_node && LANE % TEAM == 0) {
      i32 best = takes_messages ? 0 : labels[place];
      for (i32 state = 0; state < node.states; ++state) best = totals[state] > totals[best] ? state : best;
      score += scores[best];
      moves += best != labels[place];
      labels[place] = best;
    }
    GLOBAL_BARRIER();
  }
  COMBINE_GROUP(score, ADD, sums)
  COMBINE_GROUP(moves, ADD, sums)
  if (LANE == 0) {
    partials[number * tile_count + tile] = score;
    partial_moves[number * tile_count + tile] = moves;
  }
}

// The kernels below give each case `parts` groups.
#define FOR_PART(item, count) for (i64 item = GROUP % parts * GROUP_SIZE + LANE; item < (count); item += parts * GROUP_SIZE)

FUNCTION f64 raised_unary(f64 given, GLOBAL const f64* priors, idx has_priors, i32 state, f64 slack) {
  return add_up_f64(multiply_up_f64(given, given > 0 ? 1 + slack : 1 - slack), has_priors ? priors[state] : 0);
}

KERNEL void pack_label_unaries(GLOBAL const U* unaries, GLOBAL T* packed, GLOBAL const Node* nodes,
                               GLOBAL const i32* variables, GLOBAL const i32* first_states, GLOBAL const f64* priors,
                               GLOBAL f64* partials, f64 slack, f64 least, idx has_priors, idx node_count,
                               idx state_count, idx unary_size, idx parts) {
  SHARED f64 sums[GROUP_SIZE];
  unaries += GROUP / parts * state_count;
  packed += GROUP / parts * unary_size;
  f64 offset = 0;
  FOR_PART(place, node_count) {
    const Node node = nodes[place];
    const i32 first = first_states[variables[place]];
    f64 peak = -INF;
    for (i32 at = first; at < first + node.states; ++at) {
      const f64 own = raised_unary(unaries[at], priors, has_priors, at, slack);
      peak = MAXIMUM(peak, own);
    }
    const i32 possible = isfinite(peak) ? node.states : 0;
    for (i32 state = 0; state < width_of(node.states); ++state) {
      const f64 own = state < possible ? raised_unary(unaries[first + state], priors, has_priors, first + state, slack) : -INF;
      packed[node.unaries + state] = own > -INF ? narrow_up(fmax(add_up_f64(own, -peak), least)) : -INF;
    }
    offset = add_up_f64(offset, possible > 0 ? peak : -INF);
  }
  COMBINE_GROUP(offset, add_up_f64, sums)
  if (LANE == 0) partials[GROUP] = offset;
}

KERNEL void assign_labels(GLOBAL const i32* labels, GLOBAL const i32* variables, GLOBAL i64* assignment, idx count,
                          idx node_count) {
  if (ITEM < count) assignment[ITEM - ITEM % node_count + variables[ITEM % node_count]] = labels[ITEM];
}

// See log_weight in factors/factor_list.hpp. There is one more of `factors`, which only ends the scopes.
KERNEL void score_assignment(GLOBAL const U* unaries, GLOBAL const i64* assignment, GLOBAL const i32* first_states,
                             GLOBAL const Factor* factors, GLOBAL const i32* scopes, GLOBAL const f64* logs,
                             GLOBAL f64* partials, idx node_count, idx factor_count, idx state_count, idx parts) {
  SHARED f64 sums[GROUP_SIZE];
  unaries += GROUP / parts * state_count;
  assignment += GROUP / parts * node_count;
  f64 score = 0;
  FOR_PART(variable, node_count) score += unaries[first_states[variable] + assignment[variable]];
  FOR_PART(number, factor_count) {
    const Factor factor = factors[number];
    GLOBAL const f64* values = logs + factor.values;
    i64 total = 0;
    for (i32 slot = 0; slot < factors[number + 1].scope - factor.scope; ++slot) {
      const i32 variable = scopes[factor.scope + slot];
      const i64 state = assignment[variable];
      total = factor.kind == TABLE    ? total * (first_states[variable + 1] - first_states[variable]) + state
              : factor.kind == CLAUSE ? total | (state == values[slot])
              : factor.kind == PARITY ? total ^ state
                                      : max(total - state, state - total);
    }
    if (factor.kind == TABLE) score += values[total];
    else if (factor.kind == DISTANCE) score -= total == 0 ? 0 : fmin(values[0] * total, values[1]);
    else if (total != (factor.kind == CLAUSE ? 1 : values[0])) score = -INF;
  }
  COMBINE_GROUP(score, ADD, sums)
  if (LANE == 0) partials[GROUP] = score;
}

// A group adds up the partials of a case. If there are `active` flags, a case that is not gets `idle`.
KERNEL void add_parts_up(GLOBAL const f64* partials, GLOBAL const u8* active, GLOBAL f64* results, idx parts,
                         idx has_flags, f64 start, f64 idle) {
  SHARED f64 sums[GROUP_SIZE];
  f64 sum = 0;
  for (idx part = LANE; part < parts; part += GROUP_SIZE) sum = add_up_f64(sum, partials[GROUP * parts + part]);
  COMBINE_GROUP(sum, add_up_f64, sums)
  if (LANE == 0) results[GROUP] = !has_flags || active[GROUP] ? add_up_f64(start, sum) : idle;
}
