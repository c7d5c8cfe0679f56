#include "plait/profile.hpp"

#include "base/fail.hpp"
#include "formats/json.hpp"
#include "report/roofs.hpp"
#include "report/text.hpp"

namespace plait {

std::string to_table(const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const report::Ratings ratings(steps, peaks);
  const auto add = [&](report::Table& table, const std::string& first, const report::RatedWork& work) {
    table.add({first, report::format_seconds(work.seconds),
               report::format_share(work.seconds, ratings.total.seconds), work.flop_rate(), work.byte_rate(),
               work.of_roof(), work.kernel, report::abridged(work.label)});
  };
  report::Table each(">>>>>><<");
  each.add({"step", "time", "share", "GFLOP/s", "GB/s", "of roof", "kernel", "label"});
  for (std::size_t i = 0; i < steps.size(); ++i) add(each, std::to_string(i), ratings.steps[i]);
  add(each, "total", ratings.total);
  each.add({"peak", "", "", fmt::format("{:.1f}", peaks.flops_per_second / 1e9),
            fmt::format("{:.1f}", peaks.bytes_per_second / 1e9), "", "",
            "measured now: float32 matmul, and reading memory"});

  report::Table kinds(">>>>>><<");
  kinds.add({"steps", "time", "share", "GFLOP/s", "GB/s", "of roof", "kernel"});
  for (const report::RatedWork& kind : ratings.kinds) add(kinds, std::to_string(kind.steps), kind);
  return each.text() + "\n" + kinds.text();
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
