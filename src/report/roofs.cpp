#include "report/roofs.hpp"

#include <algorithm>
#include <map>

#include "base/fail.hpp"

namespace plait::report {
namespace {

void raise_roof(Peaks& roof, const StepProfile& step) {
  if (!(step.seconds > 0)) return;
  roof = {std::max(roof.flops_per_second, step.flops / step.seconds),
          std::max(roof.bytes_per_second, step.bytes / step.seconds)};
}

void add_to(RatedWork& sum, const RatedWork& part) {
  sum.seconds += part.seconds;
  sum.flops += part.flops;
  sum.bytes += part.bytes;
  sum.steps += part.steps;
  sum.least_seconds += part.least_seconds;
}

std::string billions_per_second(double count, double seconds) {
  return count > 0 && seconds > 0 ? fmt::format("{:.1f}", count / seconds / 1e9) : "";
}

}  // namespace

std::string RatedWork::flop_rate() const { return billions_per_second(flops, seconds); }
std::string RatedWork::byte_rate() const { return billions_per_second(bytes, seconds); }
std::string RatedWork::of_roof() const {
  return least_seconds > 0 && seconds > 0 ? fmt::format("{:.0f}%", 100 * least_seconds / seconds) : "";
}

Ratings::Ratings(const std::vector<StepProfile>& profile, const Peaks& peaks) : highest(peaks) {
  struct Kind {
    Peaks roof;
    RatedWork sum{};
  };
  std::map<std::string_view, Kind> by_kernel;
  for (const StepProfile& step : profile) {
    raise_roof(by_kernel.try_emplace(step.kernel, Kind{peaks}).first->second.roof, step);
    raise_roof(highest, step);
  }
  for (const StepProfile& step : profile) {
    auto& [roof, sum] = by_kernel.at(step.kernel);
    steps.push_back(
        {step, 1, std::max(step.flops / roof.flops_per_second, step.bytes / roof.bytes_per_second)});
    sum.kernel = step.kernel;
    add_to(sum, steps.back());
    add_to(total, steps.back());
  }
  while (!by_kernel.empty()) {
    const auto slowest =
        std::ranges::max_element(by_kernel, {}, [](const auto& entry) { return entry.second.sum.seconds; });
    kinds.push_back(std::move(slowest->second.sum));
    by_kernel.erase(slowest);
  }
}

}  // namespace plait::report
