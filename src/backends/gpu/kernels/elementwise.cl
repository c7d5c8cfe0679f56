#include "functions.cl"

// An expression's operands and results are further parameters. ELEMENT(line, i) does all its work for position
// i of a line, and PACK(line, i) for WIDTH positions from there. Here each work-item has a line of WIDTH.
KERNEL void elementwise(idx count) {
  const idx line = ITEM * WIDTH;
  if (line + WIDTH <= count) {
    PACK(line, 0)
  } else if (WIDTH > 1) {
    ROLLED for (idx i = 0; line + i < count; ++i) {
      ELEMENT(line, i)
    }
  }
}
