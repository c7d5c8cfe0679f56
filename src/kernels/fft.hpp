// Fourier transforms, one in each lane of a vector, so that no butterfly moves data between lanes.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

inline constexpr int kMostFftLanes = 16;

/// Complex lines at any places. Strides count real numbers.
template <class T>
struct ComplexLines {
  T* data;
  const std::int64_t* starts;  ///< Of each line.
  std::int64_t term_stride;
  std::int64_t part_stride;
};

/// Forward transforms by decimation in time. Tables of complex numbers have their parts side by side.
template <class T>
struct FftGroup {
  ComplexLines<const T> from;
  ComplexLines<T> into;
  std::int64_t lines;  ///< At most the number of lanes.
  std::int64_t length;
  std::span<const std::int64_t> radices;
  /// Where each term goes before the first pass: its index with the digits reversed. One more holds `length`.
  const std::int32_t* order;
  /// For each pass that joins r transforms of length m: the r roots of unity, and then for each k < m the
  /// twiddle factors of terms 1 to r - 1.
  const T* twiddles;
  /// An inverse is a forward transform with the real and imaginary parts exchanged at both ends.
  bool swaps_operand;
  bool swaps_result;
  T scale;

  /// For a real transform, `Fft::untangling_factor` up to length / 2. Its spectrum has one more term.
  const T* untangling = nullptr;
  /// If given, term k of the results is multiplied by both of these. The second has a vector of real parts
  /// and one of imaginary parts for each k.
  const T* common_factors = nullptr;
  const T* lane_factors = nullptr;
  /// Aligned room for 2 * (length + 1) vectors.
  T* buffer = nullptr;
};

/// Untangles terms k and length - k of one line, for each k in [begin, end), perhaps in place.
template <class T>
struct Untangling {
  const T* from;
  T* into;
  const T* factors;
  std::int64_t length;
  bool is_inverse;
  std::int64_t begin;
  std::int64_t end;
};

template <class T>
struct FftKernels {
  std::int64_t lanes;
  void (*transform)(const FftGroup<T>& group);
  void (*untangle)(const Untangling<T>& work);
};
PerType<FftKernels> fft_kernels();

}  // namespace plait::cpu
