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

/// Adds the table of `steps` to `result`, and writes their trace, as far as `options` ask. The table
/// shows them beside the peaks of the `device` on which they ran.
void report_profile(const std::vector<StepProfile>& steps, const ProfileOptions& options,
                    const Options& device, Result& result);

/// The sums of the seconds, flops and bytes.
StepProfile total_of(const std::vector<StepProfile>& steps);

}  // namespace plait::cli
