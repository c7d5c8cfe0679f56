// Forward-backward and Viterbi, in logarithms. A work-group takes a case, and its work-items take states.
// The structs and the scratch are those of ops/forward_backward.hpp.

typedef struct {
  i32 count, states;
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

// Every work-item keeps the whole total, so that none has to be shared. `runs` has the priors, the edges and the roots.
KERNEL void forward_backward(GLOBAL const f64* tables, GLOBAL const f64* unaries, GLOBAL f64* totals, GLOBAL f64* rows,
                             GLOBAL f64* marginals, GLOBAL i64* states, GLOBAL const Variables* variables,
                             GLOBAL const i64* constants, GLOBAL const Run* runs, idx variable_runs, idx constant_count,
                             idx first_edge, idx first_root, idx run_count, idx variable_count, idx state_count,
                             idx pitch, idx scratch_size, idx answer) {
  unaries += GROUP * state_count;
  rows += GROUP * scratch_size;
  marginals += answer == MARGINALS ? GROUP * state_count : 0;
  states += answer == ASSIGNMENT ? GROUP * variable_count : 0;
  GLOBAL f64* const messages = rows + variable_count * pitch;
  const bool sums = answer != ASSIGNMENT;

  f64 total = 0;
  for (idx i = 0; i < constant_count; ++i) total += tables[constants[i]];
  for (idx r = 0, variable = 0, first = 0; r < variable_runs; ++r) {
    const Variables run = variables[r];
    for (i32 i = 0; i < run.count; ++i, ++variable, first += run.states) {
      const f64 peak = total_of(unaries + first, tables, 0, run.states, false);
      for (i32 k = LANE; k < run.states; k += GROUP_SIZE) rows[variable * pitch + k] = unaries[first + k] - peak;
      total += peak;
    }
  }
  for (idx r = 0; r < first_edge; ++r) {
    const Run run = runs[r];
    for (i64 i = 0; i < run.count; ++i) {
      const Edge prior = edge_at(run, i);
      for (i32 k = LANE; k < run.child_states; k += GROUP_SIZE) rows[prior.child * pitch + k] += tables[prior.table + k];
    }
  }
  GLOBAL_BARRIER();
  for (idx r = first_edge; r < first_root; ++r) {
    const Run run = runs[r];
    for (i64 i = 0; i < run.count; ++i) {
      const Edge edge = edge_at(run, i);
      GLOBAL f64* const message = messages + (answer == MARGINALS ? edge.child * pitch : 0);
      for (i32 j = LANE; j < run.parent_states; j += GROUP_SIZE) {
        message[j] = total_of(rows + edge.child * pitch, tables + edge.table + (i64)j * run.parent_stride,
                              run.child_stride, run.child_states, sums);
      }
      GLOBAL_BARRIER();
      const f64 peak = total_of(message, tables, 0, run.parent_states, false);
      for (i32 j = LANE; j < run.parent_states; j += GROUP_SIZE) rows[edge.parent * pitch + j] += message[j] - peak;
      total += peak;
      GLOBAL_BARRIER();
    }
  }
  for (idx r = first_root; r < run_count; ++r) {
    const Run run = runs[r];
    for (i64 i = 0; i < run.count; ++i) {
      const i32 root = edge_at(run, i).child;
      GLOBAL f64* const own = rows + root * pitch;
      const f64 own_total = total_of(own, tables, 0, run.child_states, sums);
      if (answer == ASSIGNMENT && LANE == 0) states[root] = best_of(own, tables, 0, run.child_states);
      total += own_total;
      GLOBAL_BARRIER();
      for (i32 k = LANE; k < run.child_states; k += GROUP_SIZE) own[k] = exp(own[k] - own_total);
    }
  }
  const bool is_possible = total > -INF;
  if (LANE == 0) totals[GROUP] = is_possible ? total : -INF;

  for (idx r = first_root - 1; answer != 0 && r >= first_edge; --r) {
    const Run run = runs[r];
    for (i64 i = run.count - 1; i >= 0; --i) {
      const Edge edge = edge_at(run, i);
      GLOBAL f64* const own = rows + edge.child * pitch;
      GLOBAL const f64* const table = tables + edge.table;
      GLOBAL_BARRIER();
      if (answer == ASSIGNMENT && LANE == 0)
        states[edge.child] = best_of(own, table + states[edge.parent] * run.parent_stride, run.child_stride, run.child_states);
      for (i32 k = LANE; answer == MARGINALS && k < run.child_states; k += GROUP_SIZE) {
        f64 probability = 0;
        for (i32 j = 0; j < run.parent_states; ++j) {
          const f64 given = rows[edge.parent * pitch + j];
          const f64 joint = own[k] + table[(i64)k * run.child_stride + (i64)j * run.parent_stride];
          if (given > 0) probability += given * exp(joint - messages[edge.child * pitch + j]);
        }
        own[k] = probability;
      }
    }
  }
  GLOBAL_BARRIER();
  for (idx i = LANE; answer == ASSIGNMENT && !is_possible && i < variable_count; i += GROUP_SIZE) states[i] = 0;
  for (idx r = 0, variable = 0, first = 0; answer == MARGINALS && r < variable_runs; ++r) {
    const Variables run = variables[r];
    for (idx i = LANE; i < run.count; i += GROUP_SIZE) {
      GLOBAL const f64* const own = rows + (variable + i) * pitch;
      f64 sum = 0;
      for (i32 k = 0; k < run.states; ++k) sum += own[k];
      for (i32 k = 0; k < run.states; ++k) marginals[first + i * run.states + k] = is_possible ? own[k] / sum : 0;
    }
    variable += run.count;
    first += (idx)run.count * run.states;
  }
}
