// Table contraction. The shapes are data, so that one kernel serves the thousands that a junction tree has.
// contraction.cpp declares the same structs, and says what they hold.

typedef struct {
  i64 divisor;
  i32 extent, stride;
} Digit;

typedef struct {
  i64 offset;
  i32 space, divides, first_digit, first_summed_digit, end_digit, unused;
} Term;

typedef struct {
  i64 results, summed, parts, result;
  i32 space, first_term, end_term, variable;
} Task;

// Selects a memory space of the current case.
#define SPACE(space) ((space) == 0 ? tables : (space) == 1 ? unaries : (space) == 2 ? work : partials)

// A work-item keeps this many products in registers, which share the search for their place in each term.
#define AT_ONCE 4

FUNCTION idx offset_of(GLOBAL const Digit* digits, i32 first, i32 end, idx position) {
  idx offset = 0;
  for (i32 i = first; i < end; ++i) {
    const Digit digit = digits[i];
    offset += position / (idx)digit.divisor % digit.extent * digit.stride;
  }
  return offset;
}

FUNCTION f64 factor_of(Term term, f64 value) { return term.divides && value != -INF ? -value : value; }

// Does tasks in order. A case with several `groups` is given only one task.
KERNEL void contract(GLOBAL const f64* tables, GLOBAL const f64* unaries, GLOBAL f64* work, GLOBAL f64* partials,
                     GLOBAL const Task* tasks, GLOBAL const Term* terms, GLOBAL const Digit* digits, idx groups,
                     idx first_task, idx end_task, idx unary_size, idx work_size, idx partial_size, idx sums) {
  const idx number = GROUP / groups;
  unaries += number * unary_size;
  work += number * work_size;
  partials += number * partial_size;
  for (idx turn = first_task; turn < end_task; ++turn) {
    const Task task = tasks[turn];
    const idx results = task.results, summed = task.summed, parts = task.parts;
    for (idx item = GROUP % groups * GROUP_SIZE + LANE; item < results * parts; item += groups * GROUP_SIZE) {
      // This is a streaming log-sum-exp: the largest term so far, and a total relative to it.
      f64 peak = -INF, total = 0;
      for (idx first = item / results; first < summed; first += AT_ONCE * parts) {
        f64 products[AT_ONCE];
        UNROLL for (i32 i = 0; i < AT_ONCE; ++i) products[i] = first + i * parts < summed ? 0 : -INF;
        for (i32 t = task.first_term; t < task.end_term; ++t) {
          const Term term = terms[t];
          GLOBAL const f64* const start = SPACE(term.space) + term.offset +
                                          offset_of(digits, term.first_digit, term.first_summed_digit, item % results);
          UNROLL for (i32 i = 0; i < AT_ONCE; ++i) {
            if (first + i * parts >= summed) continue;
            products[i] += factor_of(term, start[offset_of(digits, term.first_summed_digit, term.end_digit, first + i * parts)]);
          }
        }
        UNROLL for (i32 i = 0; i < AT_ONCE; ++i) {
          if (products[i] == -INF) continue;
          if (sums) {
            const f64 ratio = peak == -INF ? 0 : exp(-fabs(products[i] - peak));
            total = products[i] > peak ? fma(total, ratio, 1.0) : total + ratio;
          }
          peak = MAXIMUM(peak, products[i]);
        }
      }
      (task.space == 2 ? work : partials)[task.result + item] = total > 1 ? peak + log(total) : peak;
    }
    GLOBAL_BARRIER();
  }
}

// Each choice waits for those before it, so a work-item takes a whole case.
KERNEL void trace_back(GLOBAL const f64* tables, GLOBAL const f64* unaries, GLOBAL const f64* work,
                       GLOBAL i64* states, GLOBAL const Task* tasks, GLOBAL const Term* terms,
                       GLOBAL const Digit* digits, idx cases, idx task_count, idx unary_size, idx work_size) {
  if (ITEM >= cases) return;
  unaries += ITEM * unary_size;
  work += ITEM * work_size;
  states += ITEM * task_count;
  for (idx turn = task_count - 1; turn >= 0; --turn) {
    const Task task = tasks[turn];
    f64 peak = -INF;
    i64 best = 0;
    for (i64 state = 0; state < task.summed; ++state) {
      f64 product = 0;
      for (i32 t = task.first_term; t < task.end_term; ++t) {
        const Term term = terms[t];
        i64 at = term.offset;
        for (i32 i = term.first_digit; i < term.end_digit; ++i) {
          at += (digits[i].divisor == task.variable ? state : states[digits[i].divisor]) * digits[i].stride;
        }
        product += factor_of(term, (term.space == 0 ? tables : term.space == 1 ? unaries : work)[at]);
      }
      if (product > peak) {
        peak = product;
        best = state;
      }
    }
    states[task.variable] = best;
  }
}
