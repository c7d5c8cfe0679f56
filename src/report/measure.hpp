// Timing and profiling, which the pages share with the command line.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "plait/nn.hpp"
#include "plait/profile.hpp"

namespace plait::report {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

struct RunTimes {
  double best_seconds = 0;
  double median_seconds = 0;
  std::size_t runs = 0;
};

/// Warms `work` up, and then times it again and again for about a second.
RunTimes time_runs(const std::function<void()>& work);

/// Binds a new array to each output.
void bind_new_outputs(Engine& engine);

/// The model's Engine, bound to `inputs` and to new outputs. If the model runs, but not as one plan, the
/// result is empty and the model's `Options::warn` is told.
std::optional<Engine> bound_engine(const nn::Model& model, const NamedArrays& inputs);

/// Each step's least time in a few runs, and its start in the quickest of them.
std::vector<StepProfile> best_profile(Engine& engine);

/// The sums of the seconds, flops and bytes.
StepProfile total_of(const std::vector<StepProfile>& steps);

}  // namespace plait::report
