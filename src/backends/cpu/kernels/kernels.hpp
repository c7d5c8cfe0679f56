// The innermost loops. Each is written once in Highway and built for every instruction set; a lowering
// fetches a table of the best ones when it builds its steps. No kernel touches a byte outside what it is
// given.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>

#include "ops/function.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace plait::cpu {

/// A table for float and one for double.
template <template <class> class Table>
using PerType = std::tuple<Table<float>, Table<double>>;

template <class T, template <class> class Table>
Table<T> pick(const PerType<Table>& tables) {
  return std::get<Table<T>>(tables);
}

/// Rows of contiguous elements, `pitch` elements apart.
template <class T>
struct Rows {
  T* data = nullptr;
  std::int64_t pitch = 0;

  T* at(std::int64_t row, std::int64_t column = 0) const { return data + row * pitch + column; }
  Rows from(std::int64_t row, std::int64_t column = 0) const {
    return {data ? at(row, column) : nullptr, pitch};
  }
};

/// What happens to a sum on its way to memory: `clamp(sum + bias + addend)`. The addend may be the
/// destination.
template <class T>
struct Finish {
  const T* bias = nullptr;  ///< For each column.
  Rows<const T> addend{};
  bool clamps = false;
  T low = 0;
  T high = 0;

  Finish from(std::int64_t row, std::int64_t column = 0) const {
    return {bias ? bias + column : nullptr, addend.from(row, column), clamps, low, high};
  }

  /// For a sum that reaches `partial` in several parts: the first brings the addend, and the last the rest.
  Finish part(bool first, bool last, Rows<T> partial) const {
    return {last ? bias : nullptr, first ? addend : Rows<const T>{partial.data, partial.pitch},
            last && clamps, low, high};
  }
};

// ---- Copying

/// A matrix with any strides, which count elements. It need not be aligned.
template <class Byte>
struct Strided {
  Byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

using CopyKernel = void (*)(Strided<const std::byte> from, Strided<std::byte> into, std::int64_t rows,
                            std::int64_t columns);
CopyKernel copy_kernel(std::size_t element_bytes);

// ---- Matrix products

/// Rows of the register tile. With two vectors across, its 12 sums, 2 vectors of B and 1 of A fit 16
/// registers, and keep two 4-cycle multiply-add units busy. With 32 registers it is four vectors across.
inline constexpr std::int64_t kTileRows = 6;

/// c = finish(a * b), where b is packed in panels of `GemmKernels::panel_width` columns, each row after row.
template <class T>
struct Block {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  Rows<const T> a;
  Rows<const T> b;  ///< A "row" is a panel.
  Rows<T> c;
  Finish<T> finish{};
  const T* next_b = nullptr;  ///< The panel that the caller will bring next, to be fetched meanwhile.
};

/// A matrix, added or subtracted.
template <class T>
struct Term {
  const T* data;
  T sign;
};

template <class T>
struct GemmKernels {
  std::int64_t lanes;
  std::int64_t panel_width;
  void (*multiply)(const Block<T>& block);
  /// into = finish(sign * from)
  void (*finish)(Rows<const T> from, T sign, const Finish<T>& finish, Rows<T> into, std::int64_t rows,
                 std::int64_t columns);
  /// into = the sum of terms that share one pitch.
  void (*sum_rows)(std::span<const Term<T>> terms, std::int64_t pitch, Rows<T> into, std::int64_t rows,
                   std::int64_t columns);
  /// Likewise, into panels. The last is filled up with zeros.
  void (*sum_panels)(std::span<const Term<T>> terms, std::int64_t pitch, Rows<T> panels, std::int64_t rows,
                     std::int64_t columns);
  /// y[i] = the dot product of x and row i.
  void (*dot_rows)(Rows<const T> matrix, const T* x, T* y, std::int64_t rows, std::int64_t columns);
  /// y = the sum of x[i] times row i.
  void (*mix_rows)(Rows<const T> matrix, const T* x, T* y, std::int64_t rows, std::int64_t columns);
};
PerType<GemmKernels> gemm_kernels();

// ---- Sliding windows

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

/// Some lines of a pooling or a depthwise convolution.
template <class T>
struct Sweep {
  const Geometry* geometry;
  const T* input;
  Rows<T> output;  ///< A row for each pixel of the whole map.
  std::int64_t first_line;
  std::int64_t end_line;
  std::byte* scratch;       ///< Of `scratch_bytes`.
  Rows<const T> weights{};  ///< A row for each tap.
  Finish<T> finish{};

  static std::size_t scratch_bytes(const Geometry& geometry) {
    const auto pointers = static_cast<std::size_t>(geometry.taps()) * (kWindowPixels + 2);
    return pointers * sizeof(T*) + geometry.input.channels * sizeof(T);
  }
};

template <class T>
struct WindowKernels {
  void (*depthwise)(const Sweep<T>& sweep);
  void (*max_pool)(const Sweep<T>& sweep);
  void (*average_pool)(const Sweep<T>& sweep);
  /// Copies a block of the matrix that has a row for each output pixel and a column for each (tap, channel).
  void (*gather_patches)(const Geometry& geometry, const T* input, std::int64_t first_row, std::int64_t rows,
                         std::int64_t first_column, std::int64_t columns, Rows<T> into);
};
PerType<WindowKernels> window_kernels();

// ---- Winograd convolution

/// Square tiles of the output of a 2-D convolution, numbered in row-major order.
struct WinogradTiles {
  const Geometry* geometry;
  std::int64_t first;
  std::int64_t count;
  /// Of the transformed tiles: a matrix for each point, `point_stride` apart, with a row for each tile.
  Rows<float> points;
  std::int64_t point_stride;
};

struct WinogradKernels {
  /// `zeros` has an element for each channel. Rows of `points` are written up to a whole vector.
  void (*transform_input)(const WinogradTiles& tiles, const float* input, const float* zeros);
  void (*transform_output)(const WinogradTiles& tiles, std::int64_t features, const Finish<float>& finish,
                           Rows<float> output);
  /// From a row of `count` weights for each tap to one for each point. `count` is a whole number of vectors.
  void (*transform_weights)(Rows<const float> taps, Rows<float> points, std::int64_t count);
};

/// F(tile x tile, kernel x kernel), where kernel is 3 or 5, and tile + kernel - 1 is 4, 6 or 8.
WinogradKernels winograd_kernels(std::int64_t tile, std::int64_t kernel);

// ---- Element-wise functions and reductions

/// Pitches count elements. The result may be one of the arguments.
using MapKernel = void (*)(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
                           std::int64_t columns);
/// Null where there is only the reference loop. `dtype` is that of the last argument.
MapKernel map_kernel(ops::Function function, DType dtype);

template <class T>
struct ReduceKernels {
  /// Reduces each row to an element of `into`, `stride` apart.
  void (*along_rows)(Rows<const T> from, T* into, std::int64_t stride, std::int64_t rows,
                     std::int64_t columns);
  /// Reduces the rows to one.
  void (*across_rows)(Rows<const T> from, T* into, std::int64_t rows, std::int64_t columns);
};
/// For sum, product, min and max.
PerType<ReduceKernels> reduce_kernels(ops::Reduce::Kind kind);

}  // namespace plait::cpu
