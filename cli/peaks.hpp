#pragma once

#include "plait/engine.hpp"

namespace plait::cli {

/// The roof of a roofline: the rates that a device reaches on the work that suits it best.
struct Peaks {
  double flops_per_second;  ///< Of a float32 matrix product. That of float64 is at most half as high.
  double bytes_per_second;  ///< Of reading an array that is larger than the caches.

  /// How long `step` would take at the peak that bounds it. Data in cache, and Winograd's method, beat it.
  double least_seconds(const StepProfile& step) const;
};

/// Times two small programs on the device and threads of `options`. Takes about 0.2 s and 128 MiB.
Peaks measure_peaks(const Options& options);

}  // namespace plait::cli
