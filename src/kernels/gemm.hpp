// The kernels of matrix products.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// Rows of the register tile. With two vectors across, its 12 sums, 2 vectors of B and 1 of A fit 16
/// registers, and keep two 4-cycle multiply-add units busy. With 32 registers it is four vectors across.
inline constexpr std::int64_t kTileRows = 6;

/// c = finish(a * b), where b is packed in panels of `GemmKernels::panel_width` columns, each row after row.
template <class T>
struct GemmBlock {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t depth;
  Rows<const T> a;
  Rows<const T> b;  ///< A "row" is a panel.
  Rows<T> c;
  Finish<T> finish{};
  const T* next_b = nullptr;  ///< The panel that the caller will bring next, to be fetched meanwhile.
  /// If b is not packed, the pitch of its rows. Its columns must then fill whole panels.
  std::int64_t unpacked_pitch = 0;
};

/// A matrix, added or subtracted.
template <class T>
struct Term {
  const T* data;
  T sign;
};

/// The range of the magnitudes in a matrix.
template <class T>
struct Spread {
  T largest;     ///< Infinite if an element is NaN.
  T least_mean;  ///< The least mean magnitude of any row or column.
};

template <class T>
struct GemmKernels {
  std::int64_t lanes;
  std::int64_t panel_width;
  void (*multiply)(const GemmBlock<T>& block);
  /// into = finish(sign * from)
  void (*finish)(Rows<const T> from, T sign, const Finish<T>& finish, Rows<T> into, std::int64_t rows,
                 std::int64_t columns);
  /// into = the sum of terms that share one pitch.
  void (*sum_rows)(std::span<const Term<T>> terms, std::int64_t pitch, Rows<T> into, std::int64_t rows,
                   std::int64_t columns);
  /// Packs the same sum into panels. The last is filled up with zeros.
  void (*sum_panels)(std::span<const Term<T>> terms, std::int64_t pitch, Rows<T> panels, std::int64_t rows,
                     std::int64_t columns);
  /// y[i] = the dot product of x and row i.
  void (*dot_rows)(Rows<const T> matrix, const T* x, T* y, std::int64_t rows, std::int64_t columns);
  /// y = the sum of x[i] times row i.
  void (*mix_rows)(Rows<const T> matrix, const T* x, T* y, std::int64_t rows, std::int64_t columns);
  /// `scratch` has room for a row.
  Spread<T> (*measure)(Rows<const T> matrix, T* scratch, std::int64_t rows, std::int64_t columns);
};
PerType<GemmKernels> gemm_kernels();

}  // namespace plait::cpu
