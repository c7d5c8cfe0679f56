#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string_view>

#include "console.hpp"

namespace plait::cli {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// What `bench` measures, in seconds.
struct Times {
  double load = 0;
  double compile = 0;
  double best = 0;
  double median = 0;
  std::size_t runs = 0;

  /// Warms `work` up, and then times it again and again for about a second.
  void time_runs(const std::function<void()>& work);

  /// Adds these times to what `table` and `json` say of the work. `rate`, if any, is shown beside the best.
  Result report(Table table, Json json, std::string_view rate) const;
};

}  // namespace plait::cli
