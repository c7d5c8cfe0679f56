// Ordered-statistics decoding, as ops::OrderedStatistics defines it. A group takes each frame that has failed.
//
// Barriers stand on both sides of each branch that the whole group takes, since PoCL miscompiles this kernel
// without some of them.
#include "ldpc.cl"

#define NONE 0x7fffffff

// The row operations so far, as a matrix of bits. Each row of the parity-check matrix has an image under them,
// and the last image is that of the checks that are not met. The first words of all images come first.
typedef struct {
  GLOBAL u32* images;
  i64 image_count;
  GLOBAL const i32* column_starts;
  GLOBAL const i32* column_rows;
} Transform;

// A word of a bit's column, after the row operations. The bit -1 has zeros.
FUNCTION u32 column_word(Transform transform, i32 bit, i32 word) {
  u32 sum = 0;
  if (bit < 0) return sum;
  for (i32 i = transform.column_starts[bit]; i < transform.column_starts[bit + 1]; ++i)
    sum ^= transform.images[word * transform.image_count + transform.column_rows[i]];
  return sum;
}

FUNCTION i32 lowest_bit(u32 word) { return (i32)(bits_of_f32((f32)(word & (0 - word))) >> 23) - 127; }

#define FLIP_COST(bit) ((f64)to_float(own[bit], factor) * (decided[bit] ? -1 : 1))
#define FOR_OWN(i, count) for (i32 i = LANE; i < (count); i += GROUP_SIZE)

// The arrays from `ranked` on have a part for each group.
KERNEL void ordered_statistics(GLOBAL const T* llr, idx llr_pitch, GLOBAL const u8* syndromes, idx syndrome_pitch,
                               GLOBAL const Layer* layers, i32 layer_count, GLOBAL const i32* rows,
                               GLOBAL const i32* edges, GLOBAL const i32* column_starts, GLOBAL const i32* column_rows,
                               idx frames, idx bit_count, idx check_count, i32 words, i64 order,
                               GLOBAL const u16* reliabilities, GLOBAL const f64* factors, GLOBAL u8* bits,
                               GLOBAL u8* satisfied, GLOBAL u64* ranked, GLOBAL i32* others, GLOBAL i32* pivots,
                               GLOBAL f64* costs, GLOBAL u32* matrices) {
  SHARED i64 firsts[GROUP_SIZE];
  SHARED f64 least_costs[GROUP_SIZE];
  ranked += GROUP * bit_count;
  others += GROUP * bit_count;
  pivots += GROUP * check_count;
  costs += GROUP * check_count;
  GLOBAL u32* const free_rows = matrices + (i64)GROUP * words * (check_count + 3);
  GLOBAL u32* const column = free_rows + words;
  const Transform transform = {column + words, check_count + 1, column_starts, column_rows};
#define IMAGE(row, word) transform.images[(word) * transform.image_count + (row)]

  for (idx frame = GROUP; frame < frames; frame += GROUPS) {
    GLOBAL_BARRIER();
    if (satisfied[frame]) continue;
    GLOBAL_BARRIER();
    GLOBAL const T* own = llr + frame * llr_pitch;
    GLOBAL u8* decided = bits + frame * bit_count;
    const T factor = (T)factors[frame];

    // A bit that may not change sorts last, and is -1 in its low word.
    FOR_OWN(bit, bit_count) ranked[bit] = isinf(own[bit]) ? ~(u64)0 : (u64)reliabilities[frame * bit_count + bit] << 32 | bit;
    for (i32 index = 0; index < layer_count; ++index) {
      const Layer layer = layers[index];
      FOR_OWN(i, layer.checks) {
        const i32 row = rows[layer.first_check + i];
        i32 is_odd = HAS_SYNDROMES && syndromes[frame * syndrome_pitch + row] != 0;
        for (i32 k = 0; k < layer.degree; ++k) is_odd ^= decided[edges[layer.first_edge + k * layer.checks + i]];
        costs[row] = is_odd;
        pivots[row] = -1;
        for (i32 word = 0; word < words; ++word) IMAGE(row, word) = word == row / 32 ? 1u << row % 32 : 0;
      }
    }
    GLOBAL_BARRIER();
    FOR_OWN(word, words) {
      u32 unmet = 0;
      for (i32 i = 0; i < 32 && 32 * word + i < check_count; ++i) unmet |= (u32)costs[32 * word + i] << i;
      IMAGE(check_count, word) = unmet;
      free_rows[word] = ~0u;
    }
    GLOBAL_BARRIER();

    // A bitonic sort, in the form whose exchanges all go one way, and which so needs no padding.
    for (i32 run = 1, gap = 1; run < bit_count; gap = gap > 1 ? gap / 2 : (run *= 2)) {
      GLOBAL_BARRIER();
      FOR_OWN(low, bit_count) {
        const i32 high = low ^ (gap == run ? 2 * run - 1 : gap);
        if (high < low || high >= bit_count) continue;
        const u64 a = ranked[low], b = ranked[high];
        ranked[low] = min(a, b);
        ranked[high] = max(a, b);
      }
      GLOBAL_BARRIER();
    }
    GLOBAL_BARRIER();

    // Gauss-Jordan elimination. Each work-item tries one of the next bits, and the first that is independent
    // becomes a pivot.
    i32 other_count = 0;
    for (i32 next = 0; next < bit_count;) {
      GLOBAL_BARRIER();
      const i32 bit = next + LANE < bit_count ? (i32)ranked[next + LANE] : -1;
      i64 first = (i64)GROUP_SIZE << 32;
      for (i32 word = words - 1; word >= 0; --word) {
        const u32 open = free_rows[word] == 0 ? 0 : free_rows[word] & column_word(transform, bit, word);
        if (open != 0) first = (i64)LANE << 32 | (32 * word + lowest_bit(open));
      }
      GLOBAL_BARRIER();
      COMBINE_GROUP(first, min, firsts)
      const i32 passed = min((i32)(first >> 32), (i32)bit_count - next), pivot = (i32)first;
      const i32 chosen = first >> 32 < GROUP_SIZE ? (i32)ranked[next + passed] : -1;
      if (LANE < passed) others[other_count + LANE] = bit;
      other_count += passed;
      next += passed + (chosen >= 0);
      FOR_OWN(word, chosen >= 0 ? words : 0) {
        const u32 mask = word == pivot / 32 ? 1u << pivot % 32 : 0;
        column[word] = column_word(transform, chosen, word) ^ mask;
        free_rows[word] ^= mask;
        if (mask != 0) pivots[pivot] = chosen;
      }
      GLOBAL_BARRIER();
      FOR_OWN(row, chosen >= 0 ? check_count + 1 : 0) {
        if ((IMAGE(row, pivot / 32) >> pivot % 32 & 1) == 0) continue;
        for (i32 word = 0; word < words; ++word) IMAGE(row, word) ^= column[word];
      }
      GLOBAL_BARRIER();
    }
    GLOBAL_BARRIER();

    bool is_solved = true;
    for (i32 word = 0; word < words; ++word) is_solved &= (IMAGE(check_count, word) & free_rows[word]) == 0;
    FOR_OWN(row, is_solved ? check_count : 0) {
      if (pivots[row] < 0) continue;
      decided[pivots[row]] ^= IMAGE(check_count, row / 32) >> row % 32 & 1;
      costs[row] = FLIP_COST(pivots[row]);
    }
    GLOBAL_BARRIER();

    // The sweep tries the other bits alone, and then pairs. Of equal trials, the one with the lowest places wins.
    const i64 paired = min(order, (i64)other_count);
    f64 cost = 0;
    i64 best = -1;
    for (i64 trial = LANE; is_solved && trial < other_count + paired * paired; trial += GROUP_SIZE) {
      const i32 i = (i32)(trial < other_count ? trial : (trial - other_count) / paired);
      const i32 j = (i32)(trial < other_count ? -1 : (trial - other_count) % paired);
      if (j >= i || others[i] < 0) continue;
      const i32 bit = others[i], other = j < 0 ? -1 : others[j];
      f64 sum = FLIP_COST(bit) + (j < 0 ? 0 : FLIP_COST(other));
      for (i32 word = 0; word < words; ++word) {
        for (u32 flips = column_word(transform, bit, word) ^ column_word(transform, other, word); flips != 0; flips &= flips - 1)
          sum += costs[32 * word + lowest_bit(flips)];
      }
      const i64 places = (i64)i << 32 | (j + 1);
      if (sum < cost || (sum == cost && places < best)) {
        cost = sum;
        best = places;
      }
    }
    f64 least = cost;
    GLOBAL_BARRIER();
    COMBINE_GROUP(least, fmin, least_costs)
    if (cost > least) best = (i64)NONE << 32;
    COMBINE_GROUP(best, min, firsts)

    const i32 bit = best < 0 ? -1 : others[best >> 32], other = (i32)best <= 0 ? -1 : others[(i32)best - 1];
    FOR_OWN(row, check_count) {
      const u32 flips = column_word(transform, bit, row / 32) ^ column_word(transform, other, row / 32);
      if (flips >> row % 32 & 1) decided[pivots[row]] ^= 1;
    }
    if (LANE == 0) {
      if (bit >= 0) decided[bit] ^= 1;
      if (other >= 0) decided[other] ^= 1;
      satisfied[frame] = is_solved;
    }
    GLOBAL_BARRIER();
  }
}
