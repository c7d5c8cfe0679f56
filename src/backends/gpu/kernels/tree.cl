// The two sweeps of a tree, a level at a time.
#include "factors.cl"

// A factor sends to its variable in `slot`. If that is -1, the variable in the place `number` adds up its belief.
typedef struct {
  i32 slot, number;
} Task;

FUNCTION f64 cavity_at(const Case* one, Slot slot, i32 factor, i32 state) {
  return plain_cavity_at(one, slot, factor, state);
}

KERNEL void clear_messages(GLOBAL T* messages, GLOBAL T* upward, idx count) {
  if (ITEM < count) messages[ITEM] = upward[ITEM] = 0;
}

// Cavities leave out only the `upward` messages, since a child's belief does not have the downward one until
// the next stage. The tasks before `first_downward` send upwards. A case with several `parts` has one stage.
KERNEL void sweep_tree(GLOBAL const T* unaries, GLOBAL T* messages, GLOBAL T* upward, GLOBAL T* beliefs,
                       GLOBAL const VariableBlock* blocks, GLOBAL const i32* edges, GLOBAL const Task* tasks,
                       GLOBAL const i64* stage_starts, idx first_downward, idx first_stage, idx end_stage, idx parts,
                       idx message_size, idx belief_size) {
  const i64 number = GROUP / parts;
  unaries += number * belief_size;
  beliefs += number * belief_size;
  messages += number * message_size;
  upward += number * message_size;
  const Case one = CASE_OF(upward, beliefs, 0);
  for (idx stage = first_stage; stage < end_stage; ++stage) {
    for (i64 turn = stage_starts[stage] + GROUP % parts * GROUP_SIZE + LANE; turn < stage_starts[stage + 1];
         turn += parts * GROUP_SIZE) {
      const Task task = tasks[turn];
      if (task.slot < 0) {
        const VariableBlock block = blocks[task.number / BLOCK];
        const i32 lane = task.number % BLOCK;
        for (i32 row = 0; row < rows_of(block.states) * BLOCK; row += BLOCK) {
          T total = unaries[block.beliefs + lane + row];
          for (i32 i = 0; i < block.degree; ++i) total += messages[edges[block.edges + i * BLOCK + lane] + row];
          beliefs[block.beliefs + lane + row] = total;
        }
        continue;
      }
      const Slot slot = slots[task.slot];
      const Group group = groups[slot.group];
      const i32 edge = message_of(slot, task.number);
      // A binary message is its second logarithm less its first.
      T base = -INF;
      for (i32 state = 0; state < slot.states; ++state) {
        const T fresh = (T)message_at(&one, group, task.number, task.slot - group.first_slot, state);
        messages[edge + (slot.states == 2 ? 0 : state * BLOCK)] = fresh;
        base = slot.states != 2 ? fmax(base, fresh) : state == 0 ? fresh : base;
      }
      for (i32 at = edge; at < edge + rows_of(slot.states) * BLOCK; at += BLOCK) {
        const T fresh = messages[at] - base;
        messages[at] = SATURATE(fresh);
        if (turn < first_downward) upward[at] = messages[at];
      }
    }
    GLOBAL_BARRIER();
  }
}
