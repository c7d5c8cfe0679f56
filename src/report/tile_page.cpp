#include <algorithm>
#include <numeric>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "report/chart.hpp"
#include "report/pages.hpp"

namespace plait::report {
namespace {

using html::Axis;
using html::Chart;
using html::Ink;
using html::Page;
using html::Row;

/// A number for each tile.
struct Loads {
  template <class Number>
  Loads(const std::vector<Number>& numbers, int tiles) : each(numbers.begin(), numbers.end()) {
    each.resize(std::max(tiles, 1));
    busiest = std::ranges::max_element(each) - each.begin();
    most = each[busiest];
    mean = std::reduce(each.begin(), each.end()) / static_cast<double>(each.size());
  }

  Chart chart(const Axis& y) const {
    const double end = static_cast<double>(each.size()) - 0.5;
    Chart chart({"tile", Axis::Scale::count, end, -0.5}, y);
    chart.bars(each, {});
    chart.line({chart.at(-0.5, mean), chart.at(end, mean)}, {Ink::orange, 1, "the mean"});
    return chart;
  }

  std::vector<double> each;
  std::ptrdiff_t busiest = 0;
  double most = 0;
  double mean = 0;
};

void add_tile_steps(Page& page, const TileProfile& profile) {
  std::vector<Row> rows;
  for (const auto& [kernel, label, runs, compute, exchange, sync] : profile.steps) {
    const double share = static_cast<double>(runs * (compute + exchange + sync)) /
                         static_cast<double>(std::max<std::int64_t>(profile.cycles, 1));
    rows.push_back({{kernel}, {label}, {fmt::format("{:.1f}%", 100 * share), share}});
    for (const std::int64_t count : {runs, compute, exchange, sync})
      rows.back().push_back({fmt::to_string(count)});
  }
  page.heading("Cycles of each step");
  page.table("<<>>>>>", {"kernel", "label", "share of all cycles", "runs", "compute", "exchange", "sync"},
             rows);
}

void add_overflows(Page& page, const TileProfile& profile) {
  std::vector<Row> rows;
  for (const auto& [tile, variable, bytes] : profile.overflows) {
    const double share = static_cast<double>(bytes) / static_cast<double>(profile.machine.bytes_per_tile);
    rows.push_back({{fmt::to_string(tile)}, {variable}, {format_bytes(bytes), share}});
  }
  page.heading("Tiles that are out of memory");
  page.table("><>", {"tile", "variable", "size"}, rows);
}

}  // namespace

void add_tiles(html::Page& page, const TileProfile& profile) {
  const TileMachine& machine = profile.machine;
  const Loads cycles(profile.tile_cycles, machine.tiles);
  const Loads bytes(profile.tile_bytes, machine.tiles);
  page.heading("Tile balance");
  page.facts({
      {"machine", fmt::format("{} tiles of {}, at {:g} MHz", machine.tiles,
                              format_bytes(machine.bytes_per_tile), machine.clock_hz / 1e6)},
      {"cycles", fmt::format("{}, or {:.3f} us, in all runs so far", profile.cycles,
                             1e6 * static_cast<double>(profile.cycles) / machine.clock_hz)},
      {"tiles that compute",
       fmt::to_string(std::ranges::count_if(cycles.each, [](double n) { return n > 0; }))},
      {"busiest tile", cycles.most > 0 ? fmt::format("{}, with {:.0f} cycles: {:.2f} times the mean",
                                                     cycles.busiest, cycles.most, cycles.most / cycles.mean)
                                       : "none"},
      {"fullest tile",
       fmt::format("{}, with {}", bytes.busiest, format_bytes(static_cast<std::size_t>(bytes.most)))},
  });

  Chart memory = bytes.chart({"memory", Axis::Scale::bytes, bytes.most});
  if (const auto room = static_cast<double>(machine.bytes_per_tile); bytes.most > room)
    memory.line({memory.at(-1, room), memory.at(machine.tiles, room)}, {Ink::red, 1, "what a tile has"});
  page.figures(
      {{"Work", cycles.chart({"cycles of computing", Axis::Scale::count, cycles.most})}, {"Memory", memory}});
  page.paragraph(fmt::format("The orange line is the mean{}. These are estimates, for comparing mappings.",
                             profile.overflows.empty() ? "" : ", and the red one a tile's memory"));
  if (!profile.overflows.empty()) add_overflows(page, profile);
  add_tile_steps(page, profile);
}

}  // namespace plait::report

std::string plait::to_html(const TileProfile& profile) {
  html::Page page("Tile profile");
  report::add_tiles(page, profile);
  return page.text();
}
