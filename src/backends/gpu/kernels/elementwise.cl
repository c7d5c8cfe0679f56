#include "functions.cl"

// The operands and the result are further parameters.
KERNEL void elementwise(idx count) {
  const idx i = ITEM;
  if (i >= count) return;
  STATEMENTS
}
