// The marginals of factors, as ops::FactorMarginals defines them.
#include "answers.cl"

FUNCTION f64 joint_log(const Case* one, Group group, i32 factor, i32 entry) {
  f64 total = values_of(one, group, factor)[entry];
  for (i32 i = group.arity - 1; i >= 0; --i) {
    const Slot slot = one->slots[group.first_slot + i];
    total += cavity_at(one, slot, factor, entry % slot.states);
    entry /= slot.states;
  }
  return total;
}

// A work-item takes one of the `padded_factors`, or one of the `copies` that make up the factors that are in no
// Group. Those are pairs of an entry and of the state whose marginal it takes, or -1 for a certainty.
KERNEL void factor_marginals(GLOBAL const T* marginals, GLOBAL const T* messages, GLOBAL const T* beliefs,
                             GLOBAL const u8* active, GLOBAL T* joints, GLOBAL const i64* copies, idx copy_count,
                             idx padded_factors, idx group_count, idx cases, idx state_count, idx message_size,
                             idx belief_size, idx entry_count) {
  LOCATE_IN_CASE(padded_factors + copy_count);
  joints += number * entry_count;
  if (item >= padded_factors) {
    copies += 2 * (item - padded_factors);
    joints[copies[0]] = !active[number] ? 0 : copies[1] < 0 ? 1 : marginals[number * state_count + copies[1]];
    return;
  }
  FIND_LAST(found, groups, group_count, values, item);
  const Group group = groups[found];
  const i32 factor = item - group.values;
  if (factor >= group.count) return;
  const Case one = CASE_OF(messages + number * message_size, beliefs + number * belief_size, 0);
  joints += value_starts[item];
  i32 size = 1;
  for (i32 i = 0; i < group.arity; ++i) size *= slots[group.first_slot + i].states;
  f64 peak = -INF, sum = 0;
  for (i32 entry = 0; active[number] && entry < size; ++entry) peak = fmax(peak, joint_log(&one, group, factor, entry));
  for (i32 entry = 0; entry < size; ++entry) {
    const f64 weight = peak > -INF ? exp(joint_log(&one, group, factor, entry) - peak) : 0;
    joints[entry] = (T)weight;
    sum += weight;
  }
  for (i32 entry = 0; sum > 0 && entry < size; ++entry) joints[entry] = (T)(joints[entry] / sum);
}
