#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "report/chart.hpp"
#include "report/measure.hpp"
#include "report/pages.hpp"
#include "report/text.hpp"

namespace plait::report {
namespace {

html::Figure draw_roofline(const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const double roof = peaks.flops_per_second / 1e9;
  const double slope = peaks.bytes_per_second / 1e9;
  const double ridge = roof / slope;
  html::Axis across{"FLOP for each byte of operands and results", html::Axis::Scale::log, 2 * ridge,
                    ridge / 2};
  html::Axis up{"GFLOP/s", html::Axis::Scale::log, roof, roof / 10};
  const auto counts = [](const StepProfile& step) {
    return step.flops > 0 && step.bytes > 0 && step.seconds > 0;
  };
  const auto figures = [](const StepProfile& step) {
    return html::Point{step.flops / step.bytes, step.flops / step.seconds / 1e9};
  };
  for (const StepProfile& step : steps) {
    if (!counts(step)) continue;
    const auto [x, y] = figures(step);
    across = {across.title, across.scale, std::max(across.high, x), std::min(across.low, x)};
    up = {up.title, up.scale, std::max(up.high, y), std::min({up.low, y, slope * x / 10})};
  }
  html::Chart chart(across, up, 2 * html::Chart::kWidth);
  const double left = std::max(std::pow(10, std::floor(std::log10(across.low))), up.low / slope);
  chart.line({chart.at(left, slope * left), chart.at(ridge, roof), chart.at(HUGE_VAL, roof)},
             {html::Ink::orange}, 2);
  const double total = total_of(steps).seconds;
  for (const StepProfile& step : steps) {
    if (!counts(step)) continue;
    const auto [x, y] = figures(step);
    chart.dot(
        chart.at(x, y), 2 + 22 * std::sqrt(step.seconds / total),
        {html::Ink::blue, 0.5,
         fmt::format("{} {}: {}, {:.1f} GFLOP/s", step.kernel, step.label, format_seconds(step.seconds), y)});
  }
  return {fmt::format("Roofline: {:.1f} GB/s from memory, and {:.1f} GFLOP/s in float32", slope, roof),
          chart};
}

}  // namespace

void add_steps(html::Page& page, const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const StepProfile total = total_of(steps);
  double longest = 0;
  for (const StepProfile& step : steps) longest = std::max(longest, step.seconds);
  std::vector<html::Row> rows;
  for (const StepProfile& step : steps) {
    const auto rate = [&](double count, double unit, std::string_view sign = "") {
      return count > 0 && step.seconds > 0 ? fmt::format("{:.1f}{}", count / step.seconds / unit, sign) : "";
    };
    const double least = least_seconds(step, peaks);
    rows.push_back({{fmt::to_string(rows.size())},
                    {step.kernel},
                    {step.label},
                    {format_seconds(step.seconds), step.seconds / longest},
                    {rate(step.flops, 1e9)},
                    {rate(step.bytes, 1e9)},
                    {rate(least, 0.01, "%"), least / step.seconds}});
  }
  page.heading(fmt::format("Time: {} in {} step{}", format_seconds(total.seconds), steps.size(),
                           steps.size() == 1 ? "" : "s"));
  page.figures({draw_roofline(steps, peaks)});
  page.paragraph(
      "Each dot is a step that does arithmetic, and its size shows its time. "
      "The roof was measured on the device. "
      "A step passes it if its data is in cache, "
      "or if Winograd's method saves some of the FLOP that are counted.");
  page.table("><<>>>>", {"step", "kernel", "label", "time", "GFLOP/s", "GB/s", "of the roof"}, rows);
}

}  // namespace plait::report

std::string plait::to_html(const std::vector<StepProfile>& steps, const Peaks& peaks,
                           const PageOptions& options) {
  for (const double rate : {peaks.flops_per_second, peaks.bytes_per_second}) {
    if (!(rate > 0 && rate < HUGE_VAL)) fail("a peak rate must be positive and finite, not {}", rate);
  }
  html::Page page = report::new_page(options, "Profile");
  page.facts(options.facts);
  report::add_steps(page, steps, peaks);
  return page.text();
}
