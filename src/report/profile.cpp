#include "plait/profile.hpp"

#include "base/fail.hpp"
#include "formats/json.hpp"
#include "report/measure.hpp"
#include "report/text.hpp"

namespace plait {
namespace {

/// The text is empty where there is nothing to count.
std::string billions_per_second(double count, double seconds) {
  return count > 0 && seconds > 0 ? fmt::format("{:.1f}", count / seconds / 1e9) : "";
}

}  // namespace

std::string to_table(const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const StepProfile total = report::total_of(steps);
  report::Table table(">>>>>><<");
  const auto add = [&](const std::string& number, const StepProfile& step) {
    const double share = total.seconds > 0 ? step.seconds / total.seconds : 0;
    const double least = report::least_seconds(step, peaks);
    table.add({number, report::format_seconds(step.seconds), fmt::format("{:.1f}%", 100 * share),
               billions_per_second(step.flops, step.seconds), billions_per_second(step.bytes, step.seconds),
               least > 0 && step.seconds > 0 ? fmt::format("{:.0f}%", 100 * least / step.seconds) : "",
               step.kernel, step.label});
  };
  table.add({"step", "time", "share", "GFLOP/s", "GB/s", "of peak", "kernel", "label"});
  for (std::size_t i = 0; i < steps.size(); ++i) add(std::to_string(i), steps[i]);
  add("total", total);
  table.add({"peak", "", "", billions_per_second(peaks.flops_per_second, 1),
             billions_per_second(peaks.bytes_per_second, 1), "", "",
             "measured now: float32 matmul, and reading memory"});
  return table.text();
}

std::string to_chrome_trace(const std::vector<StepProfile>& steps) {
  using formats::Json;
  // Each step is a "complete" event, in microseconds.
  std::vector<Json> events;
  events.reserve(steps.size());
  for (const StepProfile& step : steps) {
    const Json details =
        Json::object({{"kernel", step.kernel}, {"flops", step.flops}, {"bytes", step.bytes}});
    events.push_back(Json::object({{"name", step.label.empty() ? step.kernel : step.label},
                                   {"ph", "X"},
                                   {"ts", step.start * 1e6},
                                   {"dur", step.seconds * 1e6},
                                   {"pid", 1},
                                   {"tid", 1},
                                   {"args", details}}));
  }
  return Json::object({{"traceEvents", events}}).line();
}

}  // namespace plait
