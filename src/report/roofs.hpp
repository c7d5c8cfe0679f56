// How near each step of a profile comes to its roof. The table and the page share this.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "plait/profile.hpp"

namespace plait::report {

/// A step, or the total of several.
struct RatedWork : StepProfile {
  std::size_t steps = 0;
  double least_seconds = 0;  ///< How long it would take at its roof.

  /// The cells for GFLOP/s, GB/s and the share of the roof. Each is empty if there is nothing to count.
  std::string flop_rate() const;
  std::string byte_rate() const;
  std::string of_roof() const;
};

/// A kernel's roof is the device's peak, or the best rate of any of the kernel's steps if that is higher.
/// Steps pass the peak by saving operations (Winograd, Strassen), by narrower ones (int8), by working in
/// cache, and when the peak was measured at a busy moment.
struct Ratings {
  Ratings(const std::vector<StepProfile>& profile, const Peaks& peaks);

  std::vector<RatedWork> steps;
  std::vector<RatedWork> kinds;  ///< The totals of each kernel, with the slowest first.
  RatedWork total;
  Peaks highest;  ///< Of all the roofs.
};

}  // namespace plait::report
