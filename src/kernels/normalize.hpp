// Kernels that normalise each row by its own statistics. The order of each sum depends only on its length.
#pragma once

#include "kernels/kernels.hpp"

namespace plait::cpu {

/// into = softmax(from * scale + bias), which may be done in place.
struct SoftmaxRows {
  Rows<const float> from;
  Rows<float> into;
  std::int64_t rows;
  std::int64_t columns;
  float scale = 1;
  Rows<const float> bias{};
  /// Whether a row that would be NaN becomes zero.
  bool clears_nan = false;
};

/// into = c / sqrt(mean(c * c) + epsilon) * scale + bias, which may be done in place.
struct NormRows {
  Rows<const float> from;
  Rows<float> into;
  std::int64_t rows;
  std::int64_t columns;
  bool centers;
  float epsilon;
  const float* scale;  ///< For each column, or null.
  const float* bias;
};

struct NormalizeKernels {
  void (*softmax)(const SoftmaxRows& work);
  /// For results that are only summed: the least have fewer right digits, and none is denormal.
  void (*quick_softmax)(const SoftmaxRows& work);
  void (*norm)(const NormRows& work);
  void (*log_softmax)(Rows<const float> from, Rows<float> into, std::int64_t rows, std::int64_t columns);
  /// Writes the mean of each column, and then each one's sum of squared deviations. One column is contiguous.
  void (*moments)(Rows<const float> from, std::int64_t rows, std::int64_t columns, float* into);
};
NormalizeKernels normalize_kernels();

}  // namespace plait::cpu
