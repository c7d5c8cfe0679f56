// Region align, as ops/vision/regions.hpp defines it. A work-item takes one bin of one channel.
#include "functions.cl"

// The samples of one bin along one axis.
typedef struct {
  T length, start;
  i64 samples;
} Side;

// The two pixels of a sample, and their weights.
typedef struct {
  idx low, high;
  T low_weight, high_weight;
} Taps;

FUNCTION Side side_of(T from, T to, idx bin, idx bins, i64 samples, T least_extent) {
  Side side;
  side.length = MAXIMUM(to - from, least_extent) / bins;
  side.start = from + bin * side.length;
  side.samples = samples > 0 ? samples : (i64)fmin(fmax(ceil(side.length), (T)0), (T)0x1p62f);
  return side;
}

FUNCTION Taps taps_of(Side side, i32 sample, idx extent) {
  Taps taps = {0, 0, 0, 0};
  const T at = side.start + (sample + (T)0.5f) * side.length / (i32)side.samples;
  if (!(at >= -1 && at <= extent)) return taps;
  const T inside = fmin(fmax(at, (T)0), (T)(extent - 1));
  taps.low = min((idx)inside, extent - 1);
  taps.high = min(taps.low + 1, extent - 1);
  taps.high_weight = inside - taps.low;
  taps.low_weight = 1 - taps.high_weight;
  return taps;
}

KERNEL void region_align(GLOBAL const T* maps, GLOBAL const T* corners, GLOBAL const i64* images, GLOBAL T* into,
                         idx count, idx batch, idx height, idx width, idx image_step, idx y_step, idx x_step,
                         idx bins_down, idx bins_across, i64 samples, T least_extent, idx takes_max) {
  if (ITEM >= count) return;
  const idx region = region_at(ITEM);
  corners += 4 * region;
  const Side down = side_of(corners[1], corners[3], y_at(ITEM), bins_down, samples, least_extent);
  const Side across = side_of(corners[0], corners[2], x_at(ITEM), bins_across, samples, least_extent);
  const i64 most = max(down.samples, across.samples);
  const i64 image = POSITION(images[region], batch, -1);
  const i32 both = image < 0 ? 0 : most > MOST_SAMPLES ? FAULT(TOO_MANY_SAMPLES, most, 0) : (i32)(down.samples * across.samples);
  T total = takes_max && both > 0 ? -INF : 0;
  for (i32 sample = 0; sample < both; ++sample) {
    const Taps y = taps_of(down, sample / (i32)across.samples, height);
    const Taps x = taps_of(across, sample % (i32)across.samples, width);
    UNROLL for (i32 tap = 0; tap < 4; ++tap) {
      const T weight = (tap / 2 ? y.high_weight : y.low_weight) * (tap % 2 ? x.high_weight : x.low_weight);
      const T pixel = maps[(idx)image * image_step + channel_at(ITEM) + (tap / 2 ? y.high : y.low) * y_step +
                           (tap % 2 ? x.high : x.low) * x_step];
      total = takes_max ? fmax(total, weight * pixel) : total + weight / both * pixel;
    }
  }
  into[into_at(ITEM)] = total;
}
