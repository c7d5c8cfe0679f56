#include "report/chart.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "base/memory.hpp"

namespace plait::html {
namespace {

using Scale = Axis::Scale;

constexpr double kChartHeight = 330;
// The margins that hold the axes' text.
constexpr double kLeft = 72;
constexpr double kRight = 24;
constexpr double kTop = 28;
constexpr double kBottom = 42;
constexpr double kMostTicks = 8;

/// Gives the axis a range that is not empty. The ends of a logarithmic axis become exponents.
Axis settled(Axis axis) {
  if (axis.scale == Scale::log) {
    const auto exponent = [](double value) { return value > 0 ? std::log10(std::min(value, 1e300)) : 0; };
    axis.low = std::floor(exponent(axis.low));
    axis.high = std::ceil(exponent(axis.high));
  }
  axis.high = std::max(axis.high, axis.low + 1);
  return axis;
}

std::vector<std::pair<double, std::string>> ticks_of(const Axis& axis) {
  double step = 1;
  for (int turn = 0; axis.high - axis.low > step * kMostTicks; ++turn)
    step *= axis.scale != Scale::bytes && turn % 3 == 1 ? 2.5 : 2;
  std::vector<std::pair<double, std::string>> ticks;
  for (auto i = static_cast<int>(std::ceil(axis.low / step)); i * step <= axis.high; ++i) {
    const double value = axis.scale == Scale::log ? std::pow(10, i * step) : i * step;
    ticks.emplace_back(value, axis.scale == Scale::bytes ? format_bytes(static_cast<std::size_t>(value))
                                                         : fmt::format("{:g}", value));
  }
  return ticks;
}

double share_of(const Axis& axis, double value) {
  const double share =
      ((axis.scale == Scale::log ? std::log10(value) : value) - axis.low) / (axis.high - axis.low);
  return std::isnan(share) ? 0 : std::clamp(share, 0.0, 1.0);
}

}  // namespace

Chart::Chart(const Axis& x, const Axis& y, double width)
    : Drawing(width, kChartHeight), x_(settled(x)), y_(settled(y)), width_(width) {
  const Style grid{Ink::grey, 0.25};
  const Style label{Ink::grey};
  const double floor = kChartHeight - kBottom;
  for (const auto& [value, name] : ticks_of(x_)) {
    const double across = at(value, 0).x;
    line({{across, kTop}, {across, floor}}, grid, 1);
    text({across, floor + 12}, name, label, Anchor::middle);
  }
  for (const auto& [value, name] : ticks_of(y_)) {
    const double down = at(0, value).y;
    line({{kLeft, down}, {width - kRight, down}}, grid, 1);
    text({kLeft - 6, down}, name, label, Anchor::end);
  }
  text({(kLeft + width - kRight) / 2, kChartHeight - 10}, x.title, {Ink::text}, Anchor::middle);
  text({kLeft, 10}, y.title, {Ink::text});
}

Point Chart::at(double x, double y) const {
  return {kLeft + share_of(x_, x) * (width_ - kLeft - kRight),
          kTop + (1 - share_of(y_, y)) * (kChartHeight - kTop - kBottom)};
}

void Chart::bars(const std::vector<double>& heights, const Style& style, double first) {
  std::vector<Box> columns;
  double tallest = 0;
  double begin = first - 0.5;
  for (std::size_t i = 0; i < heights.size(); ++i) {
    tallest = std::max(tallest, heights[i]);
    const double end = first + static_cast<double>(i) + 0.5;
    Box column{at(begin, 0), at(end, tallest)};
    const double width = column.second.x - column.first.x;
    if (width < 1 && i + 1 < heights.size()) continue;
    const double gap = width > 4 ? width / 10 : 0;
    column.first.x += gap;
    column.second.x = column.first.x + std::max(width - 2 * gap, 1.0);
    column.second.y = std::min(column.second.y, column.first.y - 1);
    if (tallest > 0) columns.push_back(column);
    tallest = 0;
    begin = end;
  }
  boxes(columns, style);
}

}  // namespace plait::html
