// As in ops::Forest.
typedef struct {
  T low, high;
  u32 feature, inside;
} TreeNode;

typedef struct {
  T weight;
  u32 target, is_last;
} Vote;

// A work-item takes a row through all the trees, in order.
KERNEL void forest(GLOBAL const T* x, GLOBAL T* totals, GLOBAL const u32* node_words,
                   GLOBAL const u32* vote_words, idx rows, idx targets, idx trees) {
  const idx row = ITEM;
  if (row >= rows) return;
  GLOBAL const TreeNode* nodes = (GLOBAL const TreeNode*)node_words;
  for (idx target = 0; target < targets; ++target) totals_element(0, row, target) = IDENTITY;
  for (idx tree = 0; tree < trees; ++tree) {
    u32 at = (u32)tree;
    for (TreeNode node = nodes[at]; node.high == node.high; node = nodes[at]) {
      const T value = x_element(0, row, (idx)node.feature);
      at = node.inside + (value >= node.low && value <= node.high ? 0 : 1);
    }
    GLOBAL const Vote* vote = (GLOBAL const Vote*)vote_words + *(GLOBAL const u32*)(nodes + at);
    for (bool is_done = false; !is_done; is_done = vote++->is_last) {
      const T total = totals_element(0, row, (idx)vote->target);
      totals_element(0, row, (idx)vote->target) = COMBINE(total, vote->weight);
    }
  }
}

// A work-item for each row, as in ops::CouplePairs.
KERNEL void couple_pairs(GLOBAL const T* q, GLOBAL T* p, GLOBAL T* qp, idx rows, idx k, f32 tolerance) {
  const idx row = ITEM;
  if (row >= rows) return;
  for (idx i = 0; i < k; ++i) p_element(0, row, i) = 1 / (T)k;
  for (i32 sweep = 0; sweep < MOST_SWEEPS; ++sweep) {
    T objective = 0;
    for (idx i = 0; i < k; ++i) {
      T sum = 0;
      for (idx j = 0; j < k; ++j) sum += q_element(row, i, j) * p_element(0, row, j);
      qp_element(0, row, i) = sum;
      objective += p_element(0, row, i) * sum;
    }
    bool is_optimal = true;
    for (idx i = 0; i < k; ++i) is_optimal = is_optimal && fabs(qp_element(0, row, i) - objective) < tolerance;
    if (is_optimal) return;

    for (idx i = 0; i < k; ++i) {
      const T change = (objective - qp_element(0, row, i)) / q_element(row, i, i);
      const T scale = 1 / (1 + change);
      objective = (objective + change * (change * q_element(row, i, i) + 2 * qp_element(0, row, i))) * scale * scale;
      p_element(0, row, i) += change;
      for (idx j = 0; j < k; ++j) {
        qp_element(0, row, j) = (qp_element(0, row, j) + change * q_element(row, i, j)) * scale;
        p_element(0, row, j) *= scale;
      }
    }
  }
}
