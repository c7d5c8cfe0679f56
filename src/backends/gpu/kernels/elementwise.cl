#include "functions.cl"

// An expression's operands and results are further parameters. ELEMENT(line, i) does all its work for position
// i of a line. Here each element is a line of its own.
KERNEL void elementwise(idx count) {
  const idx line = ITEM;
  if (line >= count) return;
  ELEMENT(line, 0)
}
