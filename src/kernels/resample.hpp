// Weighted sums of elements at listed places, for the ops that interpolate.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

enum class Blending : std::uint8_t { sum, max };

/// into[i] = the sum, or the maximum, over the taps of weights[tap] * from[offsets[tap] + i], for i < count.
template <class T>
struct Blend {
  const T* from;
  const std::int64_t* offsets;
  const T* weights;
  std::int64_t taps;
  T* into;
  std::int64_t count;
  Blending blending = Blending::sum;
  /// Whether `into` holds the result of earlier taps.
  bool resumes = false;
};

/// An integer as wide as T.
template <class T>
using LaneIndex = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

/// into[i] = the sum over the taps of weight * from[source]. The tables have, for each vector of the result
/// and then for each tap, a vector of entries, of which those past `count` repeat the last.
template <class T>
struct LineFilter {
  const T* from;
  std::span<const std::int64_t> starts;  ///< Of the line in `from` that each row of `into` is made of.
  std::int64_t extent;
  const LaneIndex<T>* sources;
  const T* weights;  ///< Null where one tap is copied.
  /// For each vector of `sources`: its least, and how many vectors of `from` cover the others from there.
  const LaneIndex<T>* spans;
  std::int64_t taps;
  Rows<T> into;
  std::int64_t count;
};

template <class T>
struct ResampleKernels {
  std::int64_t lanes;
  void (*blend)(const Blend<T>& work);
  void (*filter_line)(const LineFilter<T>& work);
};
PerType<ResampleKernels> resample_kernels();

}  // namespace plait::cpu
