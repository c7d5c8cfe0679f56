#include "backends/model/summary.hpp"

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"
#include "base/memory.hpp"

namespace plait::model {
namespace {

/// A list that can be as long as the graph is cut to this many lines.
constexpr std::size_t kMostLines = 20;

class Page {
 public:
  void section(std::string_view title) { text_ += fmt::format("{}{}:\n", text_.empty() ? "" : "\n", title); }

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    text_ += "  " + fmt::format(format, std::forward<Args>(args)...) + "\n";
  }

  template <class T>
  void field(std::string_view name, const T& value) {
    line("{:<32} {}", name, value);
  }

  /// Calls `print` on the first of the items, and says how many are left out.
  template <class Item, class Print>
  void list(const std::vector<Item>& items, const Print& print) {
    std::for_each_n(items.begin(), std::min(items.size(), kMostLines), print);
    if (items.size() > kMostLines) line("  and {} more", items.size() - kMostLines);
  }

  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

void add_target(Page& page, const TileMachine& machine) {
  page.section("Target");
  page.field("Tiles", machine.tiles);
  page.field("Memory per tile", format_bytes(machine.bytes_per_tile));
  page.field("Workers per tile", machine.workers);
  page.field("Clock", fmt::format("{:g} MHz", machine.clock_hz / 1e6));
  page.field("Exchange", fmt::format("{} bytes per cycle", machine.exchange_bytes_per_cycle));
}

void add_graph(Page& page, const Census& census) {
  page.section("Graph");
  page.field("Variables", census.variables);
  page.field("Compute sets", census.compute_sets);
  for (const auto& [name, count] : census.vertices) page.field(name + " vertices", count);
}

void add_memory(Page& page, const TileProfile& profile, const Census& census) {
  const std::vector<std::size_t>& bytes = profile.tile_bytes;
  const auto fullest = std::ranges::max_element(bytes);
  page.section("Memory Usage");
  page.field("Fullest tile", fmt::format("{} on tile {}", format_bytes(*fullest), fullest - bytes.begin()));
  page.field("Total on all tiles", format_bytes(std::reduce(bytes.begin(), bytes.end())));
  std::vector<std::pair<std::string, std::size_t>> largest(census.bytes.begin(), census.bytes.end());
  std::ranges::stable_sort(largest, std::greater(), [](const auto& item) { return item.second; });
  page.list(largest, [&](const auto& item) {
    page.field(fmt::format("  {:?}", item.first), format_bytes(item.second));
  });

  const auto is_over = [&](std::size_t used) { return used > profile.machine.bytes_per_tile; };
  page.field("Tiles out of memory", std::ranges::count_if(bytes, is_over));
  page.list(profile.overflows, [&](const TileProfile::Overflow& share) {
    page.line("  tile {}: {:?} takes {}", share.tile, share.variable, format_bytes(share.bytes));
  });
}

void add_execution(Page& page, const TileProfile& profile, const Census& census) {
  page.section("Execution");
  page.field("Total cycles",
             fmt::format("{} ({:.3f} microseconds)", profile.cycles,
                         1e6 * static_cast<double>(profile.cycles) / profile.machine.clock_hz));
  if (census.unestimated > 0)
    page.field("Vertices with no estimate", fmt::format("{}, counted as 0 cycles", census.unestimated));
  page.line("{:>8} {:>10} {:>10} {:>10}  step (cycles for one run)", "runs", "compute", "exchange", "sync");
  for (const auto& [kernel, label, runs, compute, exchange, sync] : profile.steps) {
    page.line("{:8} {:10} {:10} {:10}  {}{}", runs, compute, exchange, sync, kernel,
              label.empty() ? "" : fmt::format(" {:?}", label));
  }
}

}  // namespace

std::string summarize(const TileProfile& profile, const Census& census) {
  Page page;
  add_target(page, profile.machine);
  add_graph(page, census);
  add_memory(page, profile, census);
  add_execution(page, profile, census);
  return page.text();
}

}  // namespace plait::model
