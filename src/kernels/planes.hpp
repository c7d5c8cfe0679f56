// Kernels for maps whose vectors lie along their lines, and not across their channels.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// The most features that `PlaneKernels::weighted_sum` takes at once.
inline constexpr std::int64_t kPlaneFeatures = 4;
/// `ShiftedSum::count` is a multiple of this many vectors.
inline constexpr std::int64_t kPlaneVectors = 4;

/// into[feature][i] combines from[offsets[tap] + i] over the taps, for i < count.
template <class T>
struct ShiftedSum {
  const T* from;
  std::span<const std::int64_t> offsets;
  Rows<T> into;
  std::int64_t count;
  Rows<const T> weights{};  ///< A row for each tap, and a column for each feature.
  std::int64_t features = 1;
};

/// into = clamp(from / divisor + bias + addend).
template <class T>
struct PlaneFinish {
  Rows<const T> from;  ///< A whole vector may be read at the end of each row, as of `column_divisors`.
  Rows<T> into;
  std::int64_t rows;
  std::int64_t columns;
  /// Here the bias is one number.
  Finish<T> finish{};
  /// If given, the divisor is the product of these, or 1 if that is 0.
  const T* row_divisors = nullptr;
  const T* column_divisors = nullptr;
};

template <class T>
struct PlaneKernels {
  std::int64_t lanes;
  void (*weighted_sum)(const ShiftedSum<T>& work);
  void (*sum)(const ShiftedSum<T>& work);
  void (*max)(const ShiftedSum<T>& work);
  void (*finish)(const PlaneFinish<T>& work);
  /// into[i] += from[i].
  void (*add)(const T* from, T* into, std::int64_t count);
  /// Running sums or products down contiguous columns, kept in `totals`.
  void (*scan_columns)(Rows<const T> from, Rows<T> into, std::int64_t rows, std::int64_t columns, bool adds,
                       double* totals);
};
PerType<PlaneKernels> plane_kernels();

}  // namespace plait::cpu
