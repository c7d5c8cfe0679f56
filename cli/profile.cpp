#include "profile.hpp"

#include <fmt/format.h>

#include "base/write_file.hpp"
#include "peaks.hpp"

namespace plait::cli {
namespace {

/// Blank where there is nothing to count.
std::string billions_per_second(double count, double seconds) {
  return count > 0 && seconds > 0 ? fmt::format("{:.1f}", count / seconds / 1e9) : "";
}

std::string as_table(const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const StepProfile total = total_of(steps);
  Table table(">>>>>><<");
  const auto add = [&](const std::string& number, const StepProfile& step) {
    const double share = total.seconds > 0 ? step.seconds / total.seconds : 0;
    const double least = peaks.least_seconds(step);
    table.add({number, format_seconds(step.seconds), fmt::format("{:.1f}%", 100 * share),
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

Json as_json(const std::vector<StepProfile>& steps) {
  std::vector<Json> list;
  list.reserve(steps.size());
  for (const StepProfile& step : steps) {
    list.push_back(Json::object({{"kernel", step.kernel},
                                 {"label", step.label},
                                 {"seconds", step.seconds},
                                 {"flops", step.flops},
                                 {"bytes", step.bytes}}));
  }
  return list;
}

/// Chrome's trace format: a "complete" event for each step, in microseconds.
Json as_trace(const std::vector<StepProfile>& steps) {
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
  return Json::object({{"traceEvents", events}});
}

}  // namespace

StepProfile total_of(const std::vector<StepProfile>& steps) {
  StepProfile total;
  for (const StepProfile& step : steps) {
    total.seconds += step.seconds;
    total.flops += step.flops;
    total.bytes += step.bytes;
  }
  return total;
}

void report_profile(const std::vector<StepProfile>& steps, const ProfileOptions& options,
                    const Options& device, Result& result) {
  if (options.trace) write_file(*options.trace, {as_trace(steps).line()});
  if (!options.table) return;
  const Peaks peaks = measure_peaks(device);
  result.text += '\n' + as_table(steps, peaks);
  result.json.set("peaks", Json::object({{"flops_per_second", peaks.flops_per_second},
                                         {"bytes_per_second", peaks.bytes_per_second}}));
  result.json.set("profile", as_json(steps));
}

}  // namespace plait::cli
