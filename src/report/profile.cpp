#include "plait/profile.hpp"

#include <map>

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

std::string percent(double part, double whole) {
  return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0);
}

/// The steps that share a kernel, with the slowest kind first.
std::string totals_by_kernel(const std::vector<StepProfile>& steps, double seconds) {
  std::map<std::string, std::vector<StepProfile>> kinds;
  for (const StepProfile& step : steps) kinds[step.kernel].push_back(step);
  std::multimap<double, std::vector<std::string>, std::greater<>> rows;
  for (const auto& [kernel, members] : kinds) {
    const StepProfile sum = report::total_of(members);
    rows.insert(
        {sum.seconds,
         {std::to_string(members.size()), report::format_seconds(sum.seconds), percent(sum.seconds, seconds),
          billions_per_second(sum.flops, sum.seconds), billions_per_second(sum.bytes, sum.seconds), kernel}});
  }
  report::Table table(">>>>><");
  table.add({"steps", "time", "share", "GFLOP/s", "GB/s", "kernel"});
  for (const auto& [time, cells] : rows) table.add(cells);
  return table.text();
}

}  // namespace

std::string to_table(const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const StepProfile total = report::total_of(steps);
  report::Table table(">>>>>><<");
  const auto add = [&](const std::string& number, const StepProfile& step) {
    const double least = report::least_seconds(step, peaks);
    table.add({number, report::format_seconds(step.seconds), percent(step.seconds, total.seconds),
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
  return table.text() + "\n" + totals_by_kernel(steps, total.seconds);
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
