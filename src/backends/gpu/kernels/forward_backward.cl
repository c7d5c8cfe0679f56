// Forward-backward and Viterbi, in logarithms. A work-group takes edges in turn, and its work-items take states.
// The structs and the scratch are those of ops/forward_backward.hpp. What is taken out of the rows, to keep
// them small, goes to `offsets`, where each of a case's groups in each launch has a place.
#include "teams.cl"

typedef struct {
  i32 first, first_state, states;
} Variables;

typedef struct {
  i64 table;
  i32 child, parent;
} Edge;

typedef struct {
  Edge first, step;
  i64 count;
  i32 child_states, parent_states, child_stride, parent_stride;
} Run;

#define MARGINALS 1
#define ASSIGNMENT 2

FUNCTION Edge edge_at(Run run, i64 i) {
  Edge edge = {run.first.table + i * run.step.table, (i32)(run.first.child + i * run.step.child),
               (i32)(run.first.parent + i * run.step.parent)};
  return edge;
}

// The log of term `i` is `logs[i] + table[i * stride]`. A stride of zero leaves the table out.
FUNCTION f64 term_at(GLOBAL const f64* logs, GLOBAL const f64* table, idx stride, i32 i) {
  return stride == 0 ? logs[i] : logs[i] + table[i * stride];
}

FUNCTION f64 total_of(GLOBAL const f64* logs, GLOBAL const f64* table, idx stride, i32 count, bool sums) {
  f64 peak = -INF, sum = 0;
  for (i32 i = 0; i < count; ++i) {
    const f64 term = term_at(logs, table, stride, i);
    peak = MAXIMUM(peak, term);
  }
  if (!sums || peak == -INF) return peak;
  for (i32 i = 0; i < count; ++i) sum += exp(term_at(logs, table, stride, i) - peak);
  return peak + log(sum);
}

FUNCTION i32 best_of(GLOBAL const f64* logs, GLOBAL const f64* table, idx stride, i32 count) {
  i32 best = 0;
  for (i32 i = 1; i < count; ++i) {
    if (term_at(logs, table, stride, i) > term_at(logs, table, stride, best)) best = i;
  }
  return best;
}

// `variables` are runs with equally many states.
FUNCTION Variables variable_at(GLOBAL const Variables* variables, i32 runs, i32 variable) {
  i32 found = 0;
  for (i32 end = runs; end - found > 1;) {
    const i32 middle = found + (end - found) / 2;
    if (variables[middle].first <= variable) found = middle; else end = middle;
  }
  Variables own = variables[found];
  own.first_state += (variable - own.first) * own.states;
  return own;
}

// Every kernel also has the parameters that ForestSweeper::kernel declares. Each case has `parts` groups.
#define LOCATE_PART()                  \
  const i64 number = GROUP / parts;    \
  const idx part = GROUP % parts;      \
  rows += number * scratch_size
#define OFFSET offsets[number * offset_count + first_offset + part]
#define ROW(variable) (rows + (i64)(variable) * pitch)
// Only marginals need a message again, so otherwise each group has one row for the latest.
#define MESSAGE(edge) (ANSWER == MARGINALS ? ROW(variable_count + edge.child) : latest + (i64)GROUP * pitch)

// Sends along an edge to the first `receivers` states of the parent, and returns the offset.
FUNCTION f64 send_up(Run run, GLOBAL const f64* table, GLOBAL const f64* child, GLOBAL f64* message, GLOBAL f64* parent,
                     i32 receivers) {
  for (i32 j = LANE; j < run.parent_states; j += GROUP_SIZE)
    message[j] = total_of(child, table + (i64)j * run.parent_stride, run.child_stride, run.child_states, ANSWER != ASSIGNMENT);
  GLOBAL_BARRIER();
  const f64 peak = total_of(message, table, 0, run.parent_states, false);
  for (i32 j = LANE; j < receivers; j += GROUP_SIZE) parent[j] += message[j] - peak;
  GLOBAL_BARRIER();
  return peak;
}

// Turns the child's row into probabilities, or chooses its state.
FUNCTION void send_down(Run run, Edge edge, GLOBAL const f64* tables, GLOBAL f64* rows, idx pitch, idx variable_count,
                        GLOBAL i64* states) {
  GLOBAL f64* const own = ROW(edge.child);
  GLOBAL const f64* const table = tables + edge.table;
  if (ANSWER == ASSIGNMENT && LANE == 0)
    states[edge.child] = best_of(own, table + states[edge.parent] * run.parent_stride, run.child_stride, run.child_states);
  for (i32 k = LANE; ANSWER == MARGINALS && k < run.child_states; k += GROUP_SIZE) {
    f64 probability = 0;
    for (i32 j = 0; j < run.parent_states; ++j) {
      const f64 given = ROW(edge.parent)[j];
      const f64 joint = own[k] + table[(i64)k * run.child_stride + (i64)j * run.parent_stride];
      if (given > 0) probability += given * exp(joint - ROW(variable_count + edge.child)[j]);
    }
    own[k] = probability;
  }
  GLOBAL_BARRIER();
}

KERNEL void begin_rows(GLOBAL const f64* unaries, GLOBAL const Variables* variables, idx variable_runs, idx state_count) {
  SHARED f64 sums[GROUP_SIZE];
  LOCATE_PART();
  f64 offset = 0;
  for (idx variable = part * GROUP_SIZE + LANE; variable < variable_count; variable += parts * GROUP_SIZE) {
    const Variables own = variable_at(variables, variable_runs, variable);
    GLOBAL const f64* const logs = unaries + number * state_count + own.first_state;
    const f64 peak = total_of(logs, logs, 0, own.states, false);
    for (i32 k = 0; k < own.states; ++k) ROW(variable)[k] = logs[k] - peak;
    offset += peak;
  }
  COMBINE_GROUP(offset, ADD, sums)
  if (LANE == 0) OFFSET = offset;
}

// A case has one part. A run may have many priors of one variable, or one for each.
KERNEL void add_priors() {
  LOCATE_PART();
  for (idx r = first_run; r < end_run; ++r) {
    const Run run = runs[r];
    const i64 repeats = run.step.child == 0 ? run.count : 1;
    for (i64 item = LANE; item < run.count / repeats * run.child_states; item += GROUP_SIZE) {
      for (i64 i = 0; i < repeats; ++i) {
        const Edge prior = edge_at(run, item / run.child_states + i);
        ROW(prior.child)[item % run.child_states] += tables[prior.table + item % run.child_states];
      }
    }
    GLOBAL_BARRIER();
  }
}

// Several parts share one run, whose edges do not wait for each other. Each case may have `tables` of its own.
KERNEL void sweep_up(GLOBAL f64* latest, idx table_pitch) {
  LOCATE_PART();
  f64 offset = 0;
  for (idx r = first_run; r < end_run; ++r) {
    const Run run = runs[r];
    for (i64 i = part; i < run.count; i += parts) {
      const Edge edge = edge_at(run, i);
      offset += send_up(run, tables + number * table_pitch + edge.table, ROW(edge.child), MESSAGE(edge), ROW(edge.parent),
                        run.parent_states);
    }
  }
  if (LANE == 0) OFFSET = offset;
}

// A case has one part. The runs are the roots.
KERNEL void close_roots(GLOBAL const i64* constants, idx constant_count, GLOBAL f64* totals, GLOBAL i64* states) {
  SHARED f64 sums[GROUP_SIZE];
  LOCATE_PART();
  f64 total = 0;
  for (idx i = LANE; i < constant_count; i += GROUP_SIZE) total += tables[constants[i]];
  for (idx i = LANE; i < offset_count; i += GROUP_SIZE) total += offsets[number * offset_count + i];
  for (idx r = first_run; r < end_run; ++r) {
    const Run run = runs[r];
    for (i64 i = LANE; i < run.count; i += GROUP_SIZE) {
      const i32 root = edge_at(run, i).child;
      const f64 own = total_of(ROW(root), tables, 0, run.child_states, ANSWER != ASSIGNMENT);
      if (ANSWER == ASSIGNMENT) states[number * variable_count + root] = best_of(ROW(root), tables, 0, run.child_states);
      for (i32 k = 0; k < run.child_states; ++k) ROW(root)[k] = exp(ROW(root)[k] - own);
      total += own;
    }
  }
  COMBINE_GROUP(total, ADD, sums)
  if (LANE == 0) totals[number] = total > -INF ? total : -INF;
}

KERNEL void sweep_down(GLOBAL i64* states, idx table_pitch) {
  LOCATE_PART();
  for (idx r = end_run - 1; r >= first_run; --r) {
    const Run run = runs[r];
    for (i64 i = run.count - 1 - part; i >= 0; i -= parts)
      send_down(run, edge_at(run, i), tables + number * table_pitch, rows, pitch, variable_count, states + number * variable_count);
  }
}

KERNEL void end_rows(GLOBAL const Variables* variables, idx variable_runs, idx state_count, GLOBAL const f64* totals,
                     GLOBAL f64* marginals, GLOBAL i64* states) {
  LOCATE_PART();
  const bool is_possible = totals[number] > -INF;
  for (idx variable = part * GROUP_SIZE + LANE; variable < variable_count; variable += parts * GROUP_SIZE) {
    if (ANSWER == ASSIGNMENT) {
      if (!is_possible) states[number * variable_count + variable] = 0;
      continue;
    }
    const Variables own = variable_at(variables, variable_runs, variable);
    f64 sum = 0;
    for (i32 k = 0; k < own.states; ++k) sum += ROW(variable)[k];
    for (i32 k = 0; k < own.states; ++k)
      marginals[number * state_count + own.first_state + k] = is_possible ? ROW(variable)[k] / sum : 0;
  }
}

// A long chain is cut into segments, one for each part. Eliminating the variables within a segment leaves a table
// over its two ends, and the chain of those `bridges` is swept like any other.
#define LOCATE_SEGMENT()                  \
  LOCATE_PART();                          \
  const Run run = runs[first_run];        \
  const i64 length = run.count / parts

KERNEL void bridge_segments(GLOBAL f64* bridges) {
  SHARED f64 peaks[GROUP_SIZE];
  SHARED f64 product[MOST_BRIDGED * MOST_BRIDGED];
  LOCATE_SEGMENT();
  const i32 states = run.child_states;
  GLOBAL f64* const bridge = bridges + (i64)GROUP * states * states;
  f64 offset = 0;
  for (i64 i = 0; i < length; ++i) {
    const Edge edge = edge_at(run, part * length + i);
    f64 peak = -INF;
    for (i32 at = LANE; at < states * states; at += GROUP_SIZE) {
      GLOBAL const f64* const column = tables + edge.table + at % states * run.parent_stride;
      product[at] = i == 0 ? column[at / states * run.child_stride]
                           : total_of(bridge + at - at % states, column, run.child_stride, states, ANSWER != ASSIGNMENT);
      if (i + 1 < length) product[at] += ROW(edge.parent)[at % states];
      peak = MAXIMUM(peak, product[at]);
    }
    GLOBAL_BARRIER();
    COMBINE_GROUP(peak, MAXIMUM, peaks)
    for (i32 at = LANE; at < states * states; at += GROUP_SIZE) bridge[at] = product[at] - peak;
    offset += peak;
    GLOBAL_BARRIER();
  }
  if (LANE == 0) OFFSET = offset;
}

// Once both ends of a segment have their answers, this finds those within it. Its `entry` is the row that the
// first end had on the way up, or for an assignment allows only the state that it has taken.
KERNEL void fill_segments(GLOBAL f64* entries, GLOBAL f64* latest, GLOBAL i64* states) {
  LOCATE_SEGMENT();
  GLOBAL f64* const entry = entries + (i64)GROUP * pitch;
  states += number * variable_count;
  for (i32 k = LANE; ANSWER == ASSIGNMENT && k < run.child_states; k += GROUP_SIZE)
    entry[k] = k == states[edge_at(run, part * length).child] ? 0 : -INF;
  GLOBAL_BARRIER();
  for (i64 i = 0; i < length; ++i) {
    const Edge edge = edge_at(run, part * length + i);
    send_up(run, tables + edge.table, i == 0 ? entry : ROW(edge.child), MESSAGE(edge), ROW(edge.parent),
            i + 1 < length ? run.parent_states : 0);
  }
  for (i64 i = length - 1; i > 0; --i) send_down(run, edge_at(run, part * length + i), tables, rows, pitch, variable_count, states);
}
