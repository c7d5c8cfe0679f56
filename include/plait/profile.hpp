// What to make of `Engine::profile`: a table, a trace, and the peak rates to compare it with.
#pragma once

#include <string>
#include <vector>

#include "plait/engine.hpp"

namespace plait {

/// The roof of a roofline: the rates that a device reaches on the work that suits it best.
struct Peaks {
  double flops_per_second = 0;  ///< The rate of a float32 matrix product. That of float64 is at most half.
  double bytes_per_second = 0;  ///< The rate of reading an array that is larger than the caches.
};

/// Times two small programs on the device and threads of `options`. It takes about 0.2 s and 128 MiB.
PLAIT_API Peaks measure_peaks(const Options& options = {});

/// A table of each step's time and rates beside the peaks, and the totals for each kernel. It is for people:
/// its form may change.
PLAIT_API std::string to_table(const std::vector<StepProfile>& steps, const Peaks& peaks);

/// The steps as JSON in Chrome's trace format, which Perfetto opens.
PLAIT_API std::string to_chrome_trace(const std::vector<StepProfile>& steps);

}  // namespace plait
