#include "report/figures.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "report/chart.hpp"

namespace plait::report {
namespace {

constexpr std::int64_t kMostCellsAcross = 256;
constexpr double kPatternPixels = 512;
constexpr int kShades = 5;

std::vector<html::Point> points_of(const Curve& curve) {
  std::vector<html::Point> points;
  points.reserve(curve.values.size());
  for (const double value : curve.values)
    points.push_back({static_cast<double>(curve.first_iteration + std::ssize(points)), value});
  return points;
}

/// The places of a curve's finite points, leaving out those that others would hide.
std::vector<html::Point> visible(const html::Chart& chart, const std::vector<html::Point>& points) {
  std::vector<html::Point> places;
  for (const auto& [x, y] : points) {
    if (!(y < HUGE_VAL)) continue;
    const html::Point place = chart.at(x, y);
    // Of those in one column of pixels, the highest and the lowest are enough.
    const std::size_t count = places.size();
    if (count >= 2 && std::floor(places[count - 2].x) == std::floor(place.x)) {
      const auto [low, high] = std::minmax({places[count - 2].y, places[count - 1].y, place.y});
      places[count - 2].y = low;
      places[count - 1] = {place.x, high};
    } else {
      places.push_back(place);
    }
  }
  return places;
}

}  // namespace

Pattern::Pattern(std::int64_t rows, std::int64_t cols)
    : rows_(rows),
      side_(std::max<std::int64_t>(ceil_div(std::max(rows, cols), kMostCellsAcross), 1)),
      across_(ceil_div(cols, side_)),
      counts_(ceil_div(rows, side_) * across_) {}

html::Figure Pattern::draw(std::string_view title) const {
  const std::int64_t down = ceil_div(rows_, side_);
  const double cell =
      std::floor(kPatternPixels / static_cast<double>(std::max<std::int64_t>({down, across_, 16})));
  const auto corner = [&](std::int64_t row, std::int64_t column) {
    return html::Point{cell * static_cast<double>(column), cell * static_cast<double>(row)};
  };
  const std::int64_t most = counts_.empty() ? 0 : std::ranges::max(counts_);
  std::array<std::vector<html::Box>, kShades> shades;
  for (std::int64_t i = 0; i < std::ssize(counts_); ++i) {
    if (counts_[i] == 0) continue;
    const html::Box box{corner(i / across_, i % across_), corner(i / across_ + 1, i % across_ + 1)};
    std::vector<html::Box>& shade = shades.at((counts_[i] * kShades - 1) / most);
    if (!shade.empty() && shade.back().first.y == box.first.y && shade.back().second.x == box.first.x) {
      shade.back().second = box.second;
    } else {
      shade.push_back(box);
    }
  }
  const html::Point end = corner(down, across_);
  html::Drawing drawing(end.x, end.y);
  drawing.boxes({{{0, 0}, end}}, {html::Ink::grey, 0.08});
  for (int i = 0; i < kShades; ++i) drawing.boxes(shades.at(i), {html::Ink::blue, (i + 3.0) / (kShades + 2)});
  return {fmt::format("{}{}", title, side_ > 1 ? fmt::format(", in squares of {0} by {0}", side_) : ""),
          drawing};
}

html::Figure draw_histogram(std::string_view title, std::string_view things, std::string_view size,
                            const std::vector<std::int64_t>& sizes) {
  const std::int64_t largest = sizes.empty() ? 0 : std::ranges::max(sizes);
  std::vector<double> counts(largest + 1);
  for (const std::int64_t each : sizes) ++counts[each];
  html::Chart chart({std::string(size), html::Axis::Scale::count, static_cast<double>(largest) + 0.5, -0.5},
                    {std::string(things), html::Axis::Scale::count, std::ranges::max(counts)});
  chart.bars(counts, {});
  return {std::string(title), chart};
}

html::Figure draw_convergence(std::string_view measure, const std::vector<Curve>& curves, double tolerance) {
  html::Axis across{"iteration"};
  html::Axis up{std::string(measure), html::Axis::Scale::log, tolerance, tolerance > 0 ? tolerance : 1};
  for (const Curve& curve : curves) {
    for (const auto& [x, y] : points_of(curve)) {
      across.high = std::max(across.high, x);
      if (!(y > 0 && y < HUGE_VAL)) continue;
      up.low = std::min(up.low, y);
      up.high = std::max(up.high, y);
    }
  }
  // A curve that falls to exactly zero ends on the floor, which must then lie below the tolerance.
  up.low /= 2;
  html::Chart chart(across, up, 2 * html::Chart::kWidth);
  if (tolerance > 0) {
    const html::Point left = chart.at(0, tolerance);
    chart.line({left, chart.at(across.high, tolerance)}, {html::Ink::grey}, 1);
    chart.text({left.x + 6, left.y - 9}, fmt::format("tolerance {:g}", tolerance), {html::Ink::grey});
  }
  constexpr std::array kInks = {html::Ink::blue, html::Ink::orange, html::Ink::green, html::Ink::red};
  constexpr std::size_t kMostMarks = 100;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    const html::Style style{kInks.at(i % kInks.size())};
    const std::vector<html::Point> places = visible(chart, points_of(curves[i]));
    chart.line(places, style);
    for (std::size_t k = 0; k < places.size() && places.size() <= kMostMarks; ++k)
      chart.dot(places[k], 2.5, style);
    chart.text({chart.at(across.high, 1).x - 170 * static_cast<double>(curves.size() - 1 - i), 10},
               curves[i].name, style, html::Anchor::end);
  }
  return {"Convergence", chart};
}

}  // namespace plait::report
