// Windows that are too thin for a matrix product. A work-item makes one element, and neighbours take
// neighbouring channels. The window is described by further parameters: see `pass_window`.
#include "epilogue.cl"

// Defines `image`, `feature`, and the first tap's place in the input: `z0`, `y0` and `x0`.
#define LOCATE_WINDOW()                                             \
  if (ITEM >= count) return;                                        \
  const idx feature = ITEM % features;                              \
  const idx pixel = ITEM / features;                                \
  const idx x0 = pixel % out_x * stride_x - pad_x;                  \
  const idx y0 = pixel / out_x % out_y * stride_y - pad_y;          \
  const idx z0 = pixel / out_x / out_y % out_z * stride_z - pad_z;  \
  const idx image = pixel / out_x / out_y / out_z

// The taps that fall on the input, along one axis. `at` is the position under `tap`.
#define FOR_TAPS(tap, at, axis)                                                                     \
  for (idx tap = axis##0 < 0 ? (dilation_##axis - 1 - axis##0) / dilation_##axis : 0,               \
           at = axis##0 + tap * dilation_##axis;                                                    \
       tap < kernel_##axis && at < in_##axis; ++tap, at += dilation_##axis)

#define INPUT_AT(channel) (image * in_step_image + z * in_step_z + y * in_step_y + x * in_step_x + (channel) * in_step_channel)

// The weights are [taps..., channels of a group, features].
KERNEL void narrow_conv(GLOBAL const L* input, GLOBAL const R* weights, idx count, idx features,
                        idx group_channels, idx group_features) {
  LOCATE_WINDOW();
  const idx first_channel = feature / group_features * group_channels;
  A sum = 0;
  FOR_TAPS(i, z, z) {
    FOR_TAPS(j, y, y) {
      FOR_TAPS(k, x, x) {
        const idx tap = (i * kernel_y + j) * kernel_x + k;
        for (idx c = 0; c < group_channels; ++c) {
          const A weight = RIGHT(weights[(tap * group_channels + c) * features + feature], 0, 0, feature);
          sum = MULTIPLY_ADD(LEFT(input[INPUT_AT(first_channel + c)]), weight, sum);
        }
      }
    }
  }
  FINISH(sum, 0, pixel, feature);
}

KERNEL void peak_positions(GLOBAL const T* input, GLOBAL i64* result, idx count, idx features) {
  LOCATE_WINDOW();
  const i64 nowhere = (i64)in_z * in_y * in_x;
  i64 position = nowhere;
  T peak = 0;
  FOR_TAPS(i, z, z) {
    FOR_TAPS(j, y, y) {
      FOR_TAPS(k, x, x) {
        const T value = input[INPUT_AT(feature)];
        if (position == nowhere || (peak == peak && !(value <= peak))) {
          peak = value;
          position = ((i64)z * in_y + y) * in_x + x;
        }
      }
    }
  }
  result[result_at(ITEM)] = position;
}

// The taps that fall on the result at `at`, of the `in_` windows along one axis.
#define FOR_SOURCES(tap, window, at, axis)                                                                  \
  for (idx tap = dilation_##axis == 1 ? (at + pad_##axis) % stride_##axis : 0, window;                      \
       tap < kernel_##axis && tap * dilation_##axis <= at + pad_##axis;                                     \
       tap += dilation_##axis == 1 ? stride_##axis : 1)                                                     \
    if (window = (at + pad_##axis - tap * dilation_##axis) / stride_##axis,                                 \
        window < in_##axis && window * stride_##axis + tap * dilation_##axis == at + pad_##axis)

// Here the input is a map of the windows for each tap, and neighbours take neighbouring pixels.
KERNEL void overlap_add(GLOBAL const T* input, GLOBAL T* result, idx count, idx features, idx tap_step_z,
                        idx tap_step_y, idx tap_step_x) {
  if (ITEM >= count) return;
  const idx column = ITEM % out_x;
  const idx row = ITEM / out_x % out_y;
  const idx slice = ITEM / out_x / out_y % out_z;
  const idx plane = ITEM / out_x / out_y / out_z;
  const idx image = plane / features;
  T_value sum = 0;
  FOR_SOURCES(i, z, slice, z) {
    FOR_SOURCES(j, y, row, y) {
      FOR_SOURCES(k, x, column, x) {
        sum += T_LOAD(input[INPUT_AT(plane % features) + i * tap_step_z + j * tap_step_y + k * tap_step_x]);
      }
    }
  }
  result[result_at(ITEM)] = T_STORE(sum);
}

KERNEL void pool(GLOBAL const T* input, GLOBAL T* result, idx count, idx features, idx takes_max) {
  LOCATE_WINDOW();
  T total = takes_max ? -INF : 0;
  idx taps = 0;
  FOR_TAPS(i, z, z) {
    FOR_TAPS(j, y, y) {
      FOR_TAPS(k, x, x) {
        const T value = input[INPUT_AT(feature)];
        total = takes_max ? MAXIMUM(total, value) : total + value;
        ++taps;
      }
    }
  }
  result[result_at(ITEM)] = takes_max || taps == 0 ? total : total / (T)taps;
}
