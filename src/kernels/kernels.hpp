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

// ---- Element-wise functions and reductions

/// Pitches count elements. The result may be one of the arguments.
using MapKernel = void (*)(Rows<std::byte> result, const Rows<const std::byte>* arguments, std::int64_t rows,
                           std::int64_t columns);
/// Returns null where there is only the reference loop. `dtype` is that of the last argument.
MapKernel map_kernel(ops::Function function, DType dtype);
/// The kernel of a `cast`, or null where there is only the reference loop.
MapKernel cast_kernel(DType from, DType into);

template <class T>
struct ReduceKernels {
  /// Reduces each row to an element of `into`, `stride` apart.
  void (*along_rows)(Rows<const T> from, T* into, std::int64_t stride, std::int64_t rows,
                     std::int64_t columns);
  /// Reduces the rows to one.
  void (*across_rows)(Rows<const T> from, T* into, std::int64_t rows, std::int64_t columns);
};
/// `kind` is sum, product, min or max.
PerType<ReduceKernels> reduce_kernels(ops::Reduce::Kind kind);

/// The most lines that a PositionKernel takes at once.
inline constexpr std::int64_t kPositionLines = 512;

/// Finds, for each of `count` lines, the position of the first NaN or else of the first extreme. The lines,
/// or else the elements of each, are contiguous.
template <class T>
struct PositionKernel {
  void (*find)(Strided<const T> lines, std::int64_t count, std::int64_t length, Rows<std::int64_t> into);
};
/// `kind` is argmin or argmax.
PerType<PositionKernel> position_kernels(ops::Reduce::Kind kind);

}  // namespace plait::cpu
