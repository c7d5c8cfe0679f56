#include "runtime/plan.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace plait::runtime {

std::string to_string(const Plan& plan) {
  std::size_t width = std::string_view("kernel").size();
  for (const Step& step : plan.steps) width = std::max(width, step.kernel.size());

  std::string text = fmt::format("step  {:{}}  tasks      MFLOP  label\n", "kernel", width);
  const auto out = std::back_inserter(text);
  double flops = 0;
  for (std::size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    fmt::format_to(out, "{:4}  {:{}}  {:5}  {:9.3f}{}\n", i, step.kernel, width, step.tasks, step.flops / 1e6,
                   step.label.empty() ? "" : fmt::format("  {:?}", step.label));
    flops += step.flops;
  }
  fmt::format_to(out, "steps: {}; work: {:.3f} GFLOP; threads: {}\n", plan.steps.size(), flops / 1e9,
                 plan.threads);
  fmt::format_to(out, "arena: {} ({} of tensors, {} of shared scratch, {} for each thread)\n",
                 format_bytes(plan.arena_bytes()), format_bytes(plan.bag_bytes),
                 format_bytes(plan.scratch_bytes), format_bytes(plan.local_bytes));
  fmt::format_to(out, "constants: {}\n", format_bytes(plan.constant_bytes));
  return text;
}

}  // namespace plait::runtime
