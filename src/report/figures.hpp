// Figures that more than one kind of page has.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "report/html.hpp"

namespace plait::report {

/// Counts the entries of a matrix in a grid that is small enough to draw.
class Pattern {
 public:
  Pattern(std::int64_t rows, std::int64_t cols);

  void add(std::int64_t row, std::int64_t column) { ++counts_[row / side_ * across_ + column / side_]; }
  html::Figure draw(std::string_view title) const;

 private:
  std::int64_t rows_;
  std::int64_t side_;  // the rows and columns in one cell
  std::int64_t across_;
  std::vector<std::int64_t> counts_;
};

/// How many `things` have each size.
html::Figure draw_histogram(std::string_view title, std::string_view things, std::string_view size,
                            const std::vector<std::int64_t>& sizes);

struct Curve {
  std::string name;
  std::vector<double> values;  ///< The number that is compared with the tolerance, in each iteration.
  std::int64_t first_iteration = 0;
};

html::Figure draw_convergence(std::string_view measure, const std::vector<Curve>& curves, double tolerance);

}  // namespace plait::report
