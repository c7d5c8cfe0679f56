// Interpolation. A work-item makes one element.

// The tables list each position's taps in turn. `row_at` and `column_at` give an element's positions along
// the two axes, which `from_at` leaves out. With no weights, one tap is copied.
KERNEL void resize(GLOBAL const T* from, GLOBAL T* into, GLOBAL const i64* row_offsets,
                   GLOBAL const T* row_weights, GLOBAL const i64* column_offsets, GLOBAL const T* column_weights,
                   idx count, idx row_taps, idx column_taps) {
  if (ITEM >= count) return;
  const idx first_row = row_at(ITEM) * row_taps;
  const idx first_column = column_at(ITEM) * column_taps;
  from += from_at(ITEM);
#if INTERPOLATES
  T sum = 0;
  for (idx i = first_row; i < first_row + row_taps; ++i) {
    T row = 0;
    for (idx j = first_column; j < first_column + column_taps; ++j) {
      row = fma(from[row_offsets[i] + column_offsets[j]], column_weights[j], row);
    }
    sum = fma(row, row_weights[i], sum);
  }
  into[into_at(ITEM)] = sum;
#else
  into[into_at(ITEM)] = from[row_offsets[first_row] + column_offsets[first_column]];
#endif
}

#ifdef WIDTH
// OUTSIDE is zeros, border or reflection, and UNITS is pixels, centres or edges. See ops::Sample.

// The pixel that a tap at the whole-numbered `position` reads, or -1 for a zero.
FUNCTION idx pixel_at(T position, idx extent) {
  const T last = (T)(extent - 1);
  if (OUTSIDE == 2) {
    const T shift = UNITS == 1 ? (T)0 : (T)0.5f;
    const T period = 2 * (last + 2 * shift);
    const T phase = fmod(fabs(position + shift), period);
    position = MINIMUM(phase, period - phase) - shift;
  }
  if (OUTSIDE == 0 && (position < 0 || position > last)) return -1;
  return position >= last ? extent - 1 : position > 0 ? (idx)position : 0;
}

FUNCTION void find_taps(T coordinate, idx extent, idx* places, T* shares) {
  if (UNITS == 1) coordinate = (coordinate + 1) * (T)(extent - 1) / 2;
  if (UNITS == 2) coordinate = ((coordinate + 1) * (T)extent - 1) / 2;
  const T low = WIDTH == 1 ? rint(coordinate) : floor(coordinate);
  const T fraction = coordinate - low;
  for (i32 tap = 0; tap < WIDTH; ++tap) {
    const T step = (T)(WIDTH == 4 ? tap - 1 : tap);
    const T d = fabs(step - fraction);
    places[tap] = WIDTH > 1 && d != d ? 0 : pixel_at(low + step, extent);
    shares[tap] = WIDTH == 1   ? (T)1
                  : WIDTH == 2 ? 1 - d
                  : d <= 1     ? ((T)1.25f * d - (T)2.25f) * d * d + 1
                               : (T)-0.75f * (((d - 5) * d + 8) * d - 4);
  }
}
#endif

// Of three axes, the maps lack the first 3 - AXES. `maps_at` gives an element's plane.
KERNEL void sample(GLOBAL const T* maps, GLOBAL const T* zs, GLOBAL const T* ys, GLOBAL const T* xs,
                   GLOBAL T* into, idx count, idx depth, idx height, idx width, idx z_step, idx y_step,
                   idx x_step) {
  if (ITEM >= count) return;
  idx places[3][WIDTH];
  T shares[3][WIDTH];
  places[0][0] = places[1][0] = 0;
  shares[0][0] = shares[1][0] = 1;
  if (AXES > 2) find_taps(zs[zs_at(ITEM)], depth, places[0], shares[0]);
  if (AXES > 1) find_taps(ys[ys_at(ITEM)], height, places[1], shares[1]);
  find_taps(xs[xs_at(ITEM)], width, places[2], shares[2]);
  maps += maps_at(ITEM);
  T sum = 0;
  for (i32 i = 0; i < (AXES > 2 ? WIDTH : 1); ++i) {
    for (i32 j = 0; j < (AXES > 1 ? WIDTH : 1); ++j) {
      for (i32 k = 0; k < WIDTH; ++k) {
        if (places[0][i] < 0 || places[1][j] < 0 || places[2][k] < 0) continue;
        const T value = maps[places[0][i] * z_step + places[1][j] * y_step + places[2][k] * x_step];
        sum = fma(value, shares[0][i] * shares[1][j] * shares[2][k], sum);
      }
    }
  }
  into[into_at(ITEM)] = sum;
}
