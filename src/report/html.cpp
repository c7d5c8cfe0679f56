#include "report/html.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"
#include "formats/printable.hpp"

namespace plait::html {
namespace {

// The policy is a second defence: whatever a name holds, the page runs nothing and fetches nothing.
constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --page: #fff; --text: #1c2128; --grey: #68717c; --rule: #dde1e6;
  --blue: #2b6cb8; --orange: #d9730d; --green: #2a8a5a; --red: #c9303c; --bar: #2b6cb838; }
@media (prefers-color-scheme: dark) { :root { --page: #14171c; --text: #e2e6eb; --grey: #939ca8; --rule: #30363e;
  --blue: #62a4f0; --orange: #f0a04b; --green: #55c08a; --red: #f0707a; --bar: #62a4f048; } }
body { margin: 0; background: var(--page); color: var(--text); font: 14px/1.5 system-ui, sans-serif; }
main { max-width: 1200px; margin: auto; padding: 16px 24px 48px; }
h1, p, dd, td { overflow-wrap: anywhere; }
td { min-width: 7em; } td.number { min-width: 0; }
h1 { font-size: 24px; }
h2 { font-size: 17px; margin-top: 32px; padding-bottom: 4px; border-bottom: 1px solid var(--rule); }
p { max-width: 800px; color: var(--grey); }
dl { display: grid; grid-template-columns: fit-content(30%) auto; gap: 2px 24px; }
dt, th { color: var(--grey); font-weight: normal; }
dd { margin: 0; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th { position: sticky; top: 0; background: var(--page); }
th, td { padding: 2px 10px; text-align: left; border-bottom: 1px solid var(--rule); }
.number { text-align: right; white-space: nowrap; }
.row { display: flex; flex-wrap: wrap; gap: 16px 24px; margin: 16px 0; }
.scroll { max-height: 640px; overflow: auto; }
figure { flex: 1 1 480px; min-width: 0; margin: 0; }
figcaption { font-weight: 600; margin-bottom: 4px; }
svg { display: block; max-width: 100%; height: auto; fill: currentColor; font-size: 11px; }
polyline { fill: none; stroke: currentColor; stroke-linejoin: round; }
.text { color: var(--text); } .grey { color: var(--grey); } .blue { color: var(--blue); }
.orange { color: var(--orange); } .green { color: var(--green); } .red { color: var(--red); }
</style>
)";

std::string as_markup(std::string_view text) {
  std::string markup;
  for (const char c : formats::printable(text, "\n")) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      markup += c;
    } else {
      markup += fmt::format("&#{};", int{c});
    }
  }
  return markup;
}

std::string element(std::string_view tag, std::string_view text, std::string_view attributes = "") {
  return fmt::format("<{0}{1}>{2}</{0}>", tag, attributes, as_markup(text));
}

}  // namespace

void Drawing::add(std::string_view tag, std::string_view attributes, const Style& style,
                  std::string_view text) {
  constexpr std::array kInks = {"text", "grey", "blue", "orange", "green", "red"};
  shapes_ += fmt::format("<{0} class=\"{1}\"{2} {3}>{4}{5}</{0}>\n", tag,
                         kInks.at(static_cast<std::size_t>(style.ink)),
                         style.opacity < 1 ? fmt::format(" opacity=\"{:.2f}\"", style.opacity) : "",
                         attributes, as_markup(text), style.tip.empty() ? "" : element("title", style.tip));
}

void Drawing::boxes(const std::vector<Box>& boxes, const Style& style) {
  std::string path;
  for (const auto& [a, b] : boxes)
    path += fmt::format("M{0:.6g} {1:.6g}H{2:.6g}V{3:.6g}H{0:.6g}z", a.x, a.y, b.x, b.y);
  if (!boxes.empty()) add("path", fmt::format("d=\"{}\"", path), style);
}

void Drawing::dot(Point centre, double radius, const Style& style) {
  add("circle", fmt::format(R"(cx="{:.1f}" cy="{:.1f}" r="{:.1f}")", centre.x, centre.y, radius), style);
}

void Drawing::line(const std::vector<Point>& points, const Style& style, double width) {
  std::string list;
  for (const auto& [x, y] : points) list += fmt::format("{:.1f},{:.1f} ", x, y);
  add("polyline", fmt::format(R"(stroke-width="{}" points="{}")", width, list), style);
}

void Drawing::text(Point place, std::string_view text, const Style& style, Anchor anchor) {
  constexpr std::array kAnchors = {"start", "middle", "end"};
  constexpr double kCentreToBaseline = 4;
  add("text",
      fmt::format(R"(x="{:.1f}" y="{:.1f}" text-anchor="{}")", place.x, place.y + kCentreToBaseline,
                  kAnchors.at(static_cast<std::size_t>(anchor))),
      style, text);
}

Page::Page(std::string_view title)
    : text_(fmt::format("{}{}</head><body><main>\n{}\n", kHead, element("title", title),
                        element("h1", title))) {}

void Page::heading(std::string_view text) { text_ += element("h2", text) + '\n'; }

void Page::paragraph(std::string_view text) { text_ += element("p", text) + '\n'; }

void Page::facts(const Facts& facts) {
  text_ += "<dl>\n";
  for (const auto& [name, value] : facts) text_ += element("dt", name) + element("dd", value) + '\n';
  text_ += "</dl>\n";
}

void Page::table(std::string_view alignments, const std::vector<std::string>& names,
                 const std::vector<Row>& rows) {
  const auto aligned = [&](std::size_t column) {
    return std::string(alignments.at(column) == '>' ? " class=\"number\"" : "");
  };
  text_ += "<div class=\"scroll\"><table><tr>";
  for (std::size_t i = 0; i < names.size(); ++i) text_ += element("th", names[i], aligned(i));
  for (std::size_t row = 0; row < std::min(rows.size(), kMostRows); ++row) {
    text_ += "</tr>\n<tr>";
    for (std::size_t i = 0; i < rows[row].size(); ++i) {
      const auto& [text, bar] = rows[row][i];
      const std::string shade =
          bar > 0
              ? fmt::format(R"( style="background: linear-gradient(90deg, var(--bar) {:.1f}%, #0000 0);")",
                            100 * std::min(bar, 1.0))
              : "";
      text_ += element("td", text, aligned(i) + shade);
    }
  }
  text_ += "</tr></table></div>\n";
  if (rows.size() > kMostRows) paragraph(fmt::format("Only the first {} rows are shown.", kMostRows));
}

void Page::figures(const std::vector<Figure>& figures) {
  text_ += "<div class=\"row\">\n";
  for (const auto& [caption, drawing] : figures) {
    const std::string attributes = fmt::format(
        R"(role="img" aria-label="{0}" width="{1:.0f}" height="{2:.0f}" viewBox="0 0 {1:.0f} {2:.0f}")",
        as_markup(caption), drawing.size_.x, drawing.size_.y);
    text_ += fmt::format("<figure>{}<div class=\"scroll\"><svg {}>\n{}</svg></div></figure>\n",
                         element("figcaption", caption), attributes, drawing.shapes_);
  }
  text_ += "</div>\n";
}

std::string shortened(std::string_view text, std::size_t characters) {
  std::string shown = formats::printable(text);
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < shown.size(); ++i) {
    if ((shown[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  if (starts.size() <= characters) return shown;
  // Names in models share their beginnings, and differ at their ends.
  return shown.substr(0, starts[characters / 3]) + "\u2026" +
         shown.substr(starts[starts.size() - (characters - characters / 3 - 1)]);
}

}  // namespace plait::html
