#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "report/chart.hpp"
#include "report/pages.hpp"
#include "report/roofs.hpp"
#include "report/text.hpp"

namespace plait::report {
namespace {

/// Where a roof's slope meets its flat part: FLOP for each byte, and GFLOP/s.
html::Point ridge_of(const Peaks& roof) {
  return {roof.flops_per_second / roof.bytes_per_second, roof.flops_per_second / 1e9};
}

void draw_roof(html::Chart& chart, const Peaks& roof, html::Point corner, html::Ink ink,
               std::string_view name) {
  const auto [ridge, top] = ridge_of(roof);
  const double left = std::max(corner.x, corner.y * ridge / top);
  chart.line({chart.at(left, left * top / ridge), chart.at(ridge, top), chart.at(HUGE_VAL, top)}, {ink}, 2);
  // The key lies in the corner that no step reaches.
  const html::Point key = chart.at(0, HUGE_VAL);
  chart.text({key.x + 8, key.y + (ink == html::Ink::orange ? 12 : 27)},
             fmt::format("{}: {:.1f} GFLOP/s, {:.1f} GB/s", name, top, roof.bytes_per_second / 1e9), {ink});
}

html::Figure draw_roofline(const Ratings& ratings, const Peaks& peaks) {
  html::Axis across{"FLOP for each byte of operands and results", html::Axis::Scale::log, 0, HUGE_VAL};
  html::Axis up{"GFLOP/s", html::Axis::Scale::log, 0, HUGE_VAL};
  const auto make_room = [&](html::Point point, double margin) {
    across = {across.title, across.scale, std::max(across.high, point.x * margin),
              std::min(across.low, point.x / margin)};
    up = {up.title, up.scale, std::max(up.high, point.y * margin), std::min(up.low, point.y / margin)};
  };
  const auto counts = [](const StepProfile& step) {
    return step.flops > 0 && step.bytes > 0 && step.seconds > 0;
  };
  const auto place = [](const StepProfile& step) {
    return html::Point{step.flops / step.bytes, step.flops / step.seconds / 1e9};
  };
  make_room(ridge_of(peaks), 2);
  make_room(ridge_of(ratings.highest), 1.1);
  for (const StepProfile& step : ratings.steps) {
    if (counts(step)) make_room(place(step), 1);
  }
  html::Chart chart(across, up, 2 * html::Chart::kWidth);
  const auto decade_below = [](double value) { return std::pow(10, std::floor(std::log10(value))); };
  const html::Point corner{decade_below(across.low), decade_below(up.low)};
  if (ratings.highest.flops_per_second > peaks.flops_per_second ||
      ratings.highest.bytes_per_second > peaks.bytes_per_second)
    draw_roof(chart, ratings.highest, corner, html::Ink::green, "the best seen");
  draw_roof(chart, peaks, corner, html::Ink::orange, "float32 products, and memory");
  for (const RatedWork& step : ratings.steps) {
    if (!counts(step)) continue;
    const auto [x, y] = place(step);
    chart.dot(chart.at(x, y), 2 + 22 * std::sqrt(step.seconds / ratings.total.seconds),
              {html::Ink::blue, 0.5,
               fmt::format("{} {}: {}, {:.1f} GFLOP/s", step.kernel, abridged(step.label),
                           format_seconds(step.seconds), y)});
  }
  return {"Roofline", chart};
}

/// Adds a table of `works`. `names_of` gives the first cells of a row, which are under `headings`.
void add_work_table(html::Page& page, const std::vector<RatedWork>& works, double total_seconds,
                    std::string_view alignments, std::vector<std::string> headings,
                    html::Row (*names_of)(const RatedWork& work, std::size_t position)) {
  double longest = 0;
  for (const RatedWork& work : works) longest = std::max(longest, work.seconds);
  std::vector<html::Row> rows;
  for (const RatedWork& work : works) {
    rows.push_back(names_of(work, rows.size()));
    rows.back().insert(rows.back().end(), {{format_seconds(work.seconds), work.seconds / longest},
                                           {format_share(work.seconds, total_seconds)},
                                           {work.flop_rate()},
                                           {work.byte_rate()},
                                           {work.of_roof(), work.least_seconds / work.seconds}});
  }
  headings.insert(headings.end(), {"time", "share", "GFLOP/s", "GB/s", "of its roof"});
  page.table(fmt::format("{}>>>>>", alignments), headings, rows);
}

}  // namespace

void add_steps(html::Page& page, const std::vector<StepProfile>& steps, const Peaks& peaks) {
  const Ratings ratings(steps, peaks);
  const double seconds = ratings.total.seconds;
  page.heading(fmt::format("Time: {} in {} step{}", format_seconds(seconds), steps.size(),
                           steps.size() == 1 ? "" : "s"));
  add_work_table(page, ratings.kinds, seconds, "<>", {"kind", "steps"},
                 [](const RatedWork& kind, std::size_t) {
                   return html::Row{{kind.kernel}, {fmt::to_string(kind.steps)}};
                 });
  page.figures({draw_roofline(ratings, peaks)});
  page.paragraph(
      "Each dot is a step that does arithmetic, and its size shows its time. "
      "The orange roof was measured on the device. A step can pass it by saving operations "
      "(Winograd's and Strassen's methods), by using integers, or by working in cache. "
      "So in the tables, each kind of step has the higher of that roof and its own best rate.");
  page.heading("Steps");
  add_work_table(page, ratings.steps, seconds, "><<", {"step", "kind", "layers"},
                 [](const RatedWork& step, std::size_t position) {
                   return html::Row{{fmt::to_string(position)}, {step.kernel}, {abridged(step.label)}};
                 });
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
