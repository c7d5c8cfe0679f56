#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "report/html.hpp"

namespace plait::html {

struct Axis {
  enum class Scale : std::uint8_t {
    count,  ///< Ticks are at whole numbers.
    bytes,
    log,  ///< The ends are widened to whole powers of ten.
  };

  std::string title;
  Scale scale = Scale::count;
  double high = 1;
  double low = 0;
};

/// A Drawing with two axes and a grid.
class Chart : public Drawing {
 public:
  /// Two charts of this width fit side by side.
  static constexpr double kWidth = 570;

  Chart(const Axis& x, const Axis& y, double width = kWidth);

  /// The place of a pair of values. What lies beyond an axis goes to its end.
  Point at(double x, double y) const;

  /// Draws a bar for each position of the x axis, from `first`. Where several share a pixel, it shows the
  /// tallest.
  void bars(const std::vector<double>& heights, const Style& style, double first = 0);

 private:
  Axis x_;
  Axis y_;
  double width_;
};

}  // namespace plait::html
