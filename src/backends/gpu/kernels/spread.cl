// The file that includes this says where arrays lie (ROOM), where their elements do (AT), and whether loops are
// unrolled (FOR).

// Computes one message of a distance factor, in a pass up the states and a pass down. `beyond` is what the
// cap adds to the decay, `reach` states further on.
FUNCTION void spread(i32 states, i32 reach, GLOBAL const T* packed, i32 pitch, ROOM const T* weights,
                     ROOM T* sums, ROOM T* beyond) {
  const T same = packed[0], decay = packed[pitch], capped = packed[2 * pitch], decay_at_reach = packed[3 * pitch];
  FOR (i32 state = 0; state < states; ++state) sums[AT(state)] = TIMES(same, weights[AT(state)]);
  FOR (i32 way = 1; way >= -1; way -= 2) {
    T decayed = NOTHING, total = NOTHING;
    FOR (i32 i = 0; i + 1 < states; ++i) {
      const i32 state = way > 0 ? i : states - 1 - i;
#if SUMS
      decayed = fma(decayed, decay, weights[AT(state)]);
      total += weights[AT(state)];
      beyond[AT(i)] = fma(-decay_at_reach, decayed, capped * total);
      sums[AT(state + way)] += fma(decay, decayed, i + 1 >= reach ? beyond[AT(i + 1 - reach)] : 0);
#else
      decayed = fmax(decayed, weights[AT(state)]) + decay;
      total = fmax(total, weights[AT(state)]);
      sums[AT(state + way)] = fmax(sums[AT(state + way)], fmax(decayed, total + capped));
#endif
    }
  }
}
