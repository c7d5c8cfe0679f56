// Kernels that work along one axis. A team of TEAM work-items takes each line. Where lines are contiguous a
// team's members are neighbours; otherwise neighbours have neighbouring lines, and the members are SPACING
// apart.
#include "functions.cl"
#include "teams.cl"

#define MEMBER (LANE / SPACING % TEAM)
#define LINE_OF(group) ((group) * (GROUP_SIZE / TEAM) + (SPACING == 1 ? LANE / TEAM : LANE % SPACING))
#define TEAM_TOTAL(value, COMBINE, shared) COMBINE_TEAM(value, COMBINE, shared, MEMBER, TEAM, SPACING)

// Teams past the last line get one of no length, so that they still meet the barriers.
#define TAKE_LINE(group)              \
  const idx line = LINE_OF(group);    \
  const idx end = line < lines ? length : 0
#define FOR_LINE(i) for (idx i = MEMBER; i < end; i += TEAM)
#define X(i) x[x_at(line) + (i) * x_step]
#define Y(i) y[y_at(line) + (i) * y_step]

// Runs an expression, as in elementwise.cl, and reduces each `piece` of a line to an element of each total.
// `piece` is a multiple of WIDTH.
KERNEL void reduce(idx lines, idx length, idx pieces, idx piece) {
  BEGIN_TOTALS
  TAKE_LINE(GROUP / pieces);
  const idx part = GROUP % pieces;
  const idx stop = MINIMUM((part + 1) * piece, end);
  idx i = part * piece + MEMBER * WIDTH;
  for (; i + WIDTH <= stop; i += TEAM * WIDTH) {
    PACK(line, i)
  }
  ROLLED for (; WIDTH > 1 && i < stop; ++i) {
    ELEMENT(line, i)
  }
  END_TOTALS(line, part, MEMBER, TEAM, SPACING, line < lines)
}

// Finds the first position of the value that COMBINE picks, which is NaN if there is one.
KERNEL void find_best(GLOBAL const T* x, GLOBAL i64* y, idx lines, idx length, idx x_step, idx y_step) {
  SHARED T_value values[GROUP_SIZE];
  SHARED idx positions[GROUP_SIZE];
  TAKE_LINE(GROUP);
  T_value mine = IDENTITY;
  idx position = MEMBER < end ? MEMBER : length;
  FOR_LINE(i) {
    const T_value value = T_LOAD(X(i));
    if (mine == mine && COMBINE(mine, value) != mine) {
      mine = value;
      position = i;
    }
  }
  T_value best = mine;
  TEAM_TOTAL(best, COMBINE, values);
  if (mine != best && mine == mine) position = length;
  TEAM_TOTAL(position, MINIMUM, positions);
  if (MEMBER == 0 && line < lines) Y(0) = position;
}

// Scans TEAM elements at a time, by recursive doubling.
KERNEL void scan(GLOBAL const T* x, GLOBAL T* y, idx lines, idx length, idx x_step, idx y_step) {
  SHARED A shared[GROUP_SIZE];
  TAKE_LINE(GROUP);
  A carried = IDENTITY;
  for (idx first = 0; first < length; first += TEAM) {
    const idx i = first + MEMBER;
    A total = i < end ? (A)T_LOAD(X(i)) : IDENTITY;
#if TEAM > 1
    shared[LANE] = total;
    BARRIER();
    for (i32 reach = 1; reach < TEAM; reach *= 2) {
      if (MEMBER >= reach) total = COMBINE(shared[LANE - reach * SPACING], total);
      BARRIER();
      shared[LANE] = total;
      BARRIER();
    }
    const A whole = shared[LANE + (TEAM - 1 - MEMBER) * SPACING];
    BARRIER();
#else
    const A whole = total;
#endif
    if (i < end) Y(i) = T_STORE(COMBINE(carried, total));
    carried = COMBINE(carried, whole);
  }
}

KERNEL void softmax(GLOBAL const T* x, GLOBAL T* y, idx lines, idx length, idx x_step, idx y_step) {
  SHARED T shared[GROUP_SIZE];
  TAKE_LINE(GROUP);
  T peak = -INF;
  FOR_LINE(i) peak = MAXIMUM(peak, X(i));
  TEAM_TOTAL(peak, MAXIMUM, shared);
  T total = 0;
  FOR_LINE(i) total += exp(X(i) - peak);
  TEAM_TOTAL(total, ADD, shared);
  FOR_LINE(i) Y(i) = exp(X(i) - peak) / total;
}

KERNEL void norm(GLOBAL const T* x, GLOBAL T* y, idx lines, idx length, idx x_step, idx y_step,
                 GLOBAL const T* scale, GLOBAL const T* bias, T epsilon) {
  SHARED T shared[GROUP_SIZE];
  TAKE_LINE(GROUP);
  T mean = 0;
#if CENTERS
  FOR_LINE(i) mean += X(i);
  TEAM_TOTAL(mean, ADD, shared);
  mean /= (T)length;
#endif
  T squares = 0;
  FOR_LINE(i) squares = fma(X(i) - mean, X(i) - mean, squares);
  TEAM_TOTAL(squares, ADD, shared);
  const T factor = 1 / sqrt(squares / (T)length + epsilon);
  FOR_LINE(i) {
    T value = (X(i) - mean) * factor;
    if (SCALES) value *= scale[i];
    if (SHIFTS) value += bias[i];
    Y(i) = value;
  }
}
