// The kernels of sliding windows.
#pragma once

#include <algorithm>

#include "kernels/kernels.hpp"
#include "ops/window.hpp"

namespace plait::cpu {

/// A window over a map whose channels are contiguous, and whose pixels along x are at least that far apart.
/// Output pixels are numbered in row-major order, and a line is those that differ only in x.
struct Geometry {
  ops::Slides3 slides;
  ops::Map3 input;
  std::array<std::int64_t, 3> output;

  std::int64_t line_length() const { return output[2]; }
  std::int64_t lines() const { return input.batch * output[0] * output[1]; }
  std::int64_t pixels() const { return lines() * line_length(); }
  std::int64_t taps() const { return slides[0].kernel * slides[1].kernel * slides[2].kernel; }

  struct Line {
    std::int64_t image, z, y;
  };
  Line line(std::int64_t index) const {
    return {index / output[1] / output[0], index / output[1] % output[0], index % output[1]};
  }
};

/// Output pixels that a per-channel window computes at once.
inline constexpr std::int64_t kWindowPixels = 4;

/// Some pixels of a pooling or a depthwise convolution.
template <class T>
struct WindowJob {
  const Geometry* geometry;
  const T* input;
  Rows<T> output;  ///< A row for each of the pixels, as has the addend.
  std::int64_t first_pixel;
  std::int64_t pixels;
  std::int64_t channels;    ///< Those that `input`, `output`, `weights` and `finish` start with.
  std::byte* scratch;       ///< It holds `scratch_bytes`.
  Rows<const T> weights{};  ///< A row for each tap.
  Finish<T> finish{};

  static std::size_t scratch_bytes(const Geometry& geometry) {
    const auto pointers = static_cast<std::size_t>(geometry.taps()) * (kWindowPixels + 2);
    return pointers * sizeof(T*) + geometry.input.channels * sizeof(T);
  }
};

template <class T>
using WindowKernel = void (*)(const WindowJob<T>& job);

template <class T>
struct WindowKernels {
  WindowKernel<T> depthwise;
  WindowKernel<T> max_pool;
  WindowKernel<T> average_pool;
  /// Copies a block of the matrix that has a row for each output pixel and a column for each (tap, channel).
  /// It may write to the rest of each row, up to the pitch.
  void (*gather_patches)(const Geometry& geometry, const T* input, T padding, std::int64_t first_row,
                         std::int64_t rows, std::int64_t first_column, std::int64_t columns, Rows<T> into);
};
PerType<WindowKernels> window_kernels();

struct BytePools {
  WindowKernel<std::uint8_t> max_of_uint8;
  WindowKernel<std::int8_t> max_of_int8;
};
BytePools byte_pools();

// ---- Winograd convolution

/// The pixels of a square tile of the output of a 2-D convolution. Tiles are numbered in row-major order.
struct OutputTile {
  OutputTile(const Geometry& geometry, std::int64_t size, std::int64_t tile) {
    const auto [depth, height, width] = geometry.output;
    const std::int64_t down = (height + size - 1) / size;
    const std::int64_t across = (width + size - 1) / size;
    image = tile / across / down;
    y = tile / across % down * size;
    x = tile % across * size;
    rows = std::min(size, height - y);
    columns = std::min(size, width - x);
    first_pixel = (image * height + y) * width + x;
  }
  std::int64_t image, y, x;
  std::int64_t rows, columns;  ///< Fewer than the size at the edges of the map.
  std::int64_t first_pixel;
};

struct WinogradTiles {
  const Geometry* geometry;
  std::int64_t first;
  std::int64_t count;
  /// The transformed tiles: a matrix for each point, `point_stride` apart, with a row for each tile.
  Rows<float> points;
  std::int64_t point_stride;
  /// For each tile, whether the magnitudes of its inputs are close enough for Winograd's method.
  bool* is_even;
};

/// What the check of a tile's range needs to know of the weights.
struct WeightRange {
  // These have a number for each channel. Finite numbers follow, up to a whole vector.
  const float* gains;
  const float* shared_gains;  ///< As `gains`, but small for a channel that some feature hardly reads.
  bool has_weak_taps;
};

struct WinogradKernels {
  /// `zeros` has an element for each channel. Rows of `points` are written up to a whole vector.
  void (*transform_input)(const WinogradTiles& tiles, const float* input, const float* zeros,
                          WeightRange weights);
  /// Leaves out the tiles that are not even.
  void (*transform_output)(const WinogradTiles& tiles, std::int64_t features, const Finish<float>& finish,
                           Rows<float> output);
  /// From a row of `count` weights for each tap to one for each point. `count` is a whole number of vectors.
  void (*transform_weights)(Rows<const float> taps, Rows<float> points, std::int64_t count);
  /// Finds the gain of each channel: the most that it counts in a feature, beside that feature's other
  /// channels. Its shared gain follows the least that it counts, and is negated so that both combine across
  /// panels by their maximum. `panel` has a row for each (tap, channel), and its pitch is a whole number of
  /// vectors.
  void (*find_gains)(Rows<const float> panel, std::int64_t taps, std::int64_t channels, float* gains,
                     float* negated_shared_gains);
  /// Whether a feature of such a panel has a tap that is far smaller than another in all its channels.
  bool (*has_weak_taps)(Rows<const float> panel, std::int64_t taps, std::int64_t channels);
};

/// F(tile x tile, kernel x kernel), where kernel is 3 or 5, and tile + kernel - 1 is 4, 6 or 8.
WinogradKernels winograd_kernels(std::int64_t tile, std::int64_t kernel);

}  // namespace plait::cpu
