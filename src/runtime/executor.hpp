#pragma once

#include <memory>
#include <span>
#include <vector>

#include "runtime/plan.hpp"

namespace plait::runtime {

/// An arena in which to run a Plan.
class Executor {
 public:
  explicit Executor(std::shared_ptr<const Plan> plan);

  const std::shared_ptr<const Plan>& plan() const { return plan_; }

  /// Runs every step, and allocates nothing. `ports` holds the memory of the inputs, then of the outputs.
  /// If `finish_times` has an entry per step, it gets the seconds from the start to the end of each.
  void run(std::span<std::byte* const> ports, std::span<double> finish_times = {});

 private:
  std::shared_ptr<const Plan> plan_;
  Buffer arena_;
  std::vector<std::byte*> regions_;
};

}  // namespace plait::runtime
