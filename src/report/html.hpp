// Self-contained pages, with no script. Every string that is given here is text, and never markup.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace plait::html {

/// A position in pixels, from the top left.
struct Point {
  double x = 0;
  double y = 0;
};

/// Two opposite corners.
using Box = std::pair<Point, Point>;

enum class Ink : std::uint8_t { text, grey, blue, orange, green, red };
enum class Anchor : std::uint8_t { start, middle, end };

struct Style {
  Ink ink = Ink::blue;
  double opacity = 1;
  std::string tip{};  ///< The tooltip.
};

class Drawing {
 public:
  Drawing(double width, double height) : size_{width, height} {}

  void boxes(const std::vector<Box>& boxes, const Style& style);
  void dot(Point centre, double radius, const Style& style);
  void line(const std::vector<Point>& points, const Style& style, double width = 1.5);
  void text(Point place, std::string_view text, const Style& style, Anchor anchor = Anchor::start);

 private:
  friend class Page;
  void add(std::string_view tag, std::string_view attributes, const Style& style, std::string_view text = "");

  Point size_;
  std::string shapes_;
};

struct Figure {
  // NOLINTNEXTLINE(modernize-pass-by-value): a Chart is passed for the Drawing that it is
  Figure(std::string title, const Drawing& content) : caption(std::move(title)), drawing(content) {}

  std::string caption;
  Drawing drawing;
};

struct Cell {
  std::string text;
  double bar = 0;  ///< The share of the cell that is shaded.
};

using Row = std::vector<Cell>;
using Facts = std::vector<std::pair<std::string, std::string>>;

class Page {
 public:
  static constexpr std::size_t kMostRows = 2000;

  explicit Page(std::string_view title);

  void heading(std::string_view text);
  void paragraph(std::string_view text);
  void facts(const Facts& facts);
  /// `alignments` has a '<' or '>' for each column. A note stands for any rows past kMostRows.
  void table(std::string_view alignments, const std::vector<std::string>& names,
             const std::vector<Row>& rows);
  /// Puts the figures side by side, where there is room.
  void figures(const std::vector<Figure>& figures);

  std::string text() const { return text_ + "</main></body></html>\n"; }

 private:
  std::string text_;
};

/// At most `characters` of `text`, for a place where no more fit.
std::string shortened(std::string_view text, std::size_t characters);

}  // namespace plait::html
