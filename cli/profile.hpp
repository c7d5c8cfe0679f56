#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "console.hpp"
#include "plait/engine.hpp"

namespace plait::cli {

struct ProfileOptions {
  bool table = false;
  std::optional<std::filesystem::path> trace;
};

/// Adds the table of `steps` to `result`, and writes their trace, as far as `options` ask.
void report_profile(const std::vector<StepProfile>& steps, const ProfileOptions& options, Result& result);

/// The sums of the seconds, flops and bytes.
StepProfile total_of(const std::vector<StepProfile>& steps);

}  // namespace plait::cli
