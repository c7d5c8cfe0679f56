#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

namespace plait::cli {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// In seconds.
struct Times {
  double best;
  double median;
  std::size_t runs;
};

/// Warms `work` up, and then times it again and again for about a second.
Times time_runs(const std::function<void()>& work);

}  // namespace plait::cli
