// Which tile each element lies on.
#include "graph/mapping.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/runs.hpp"

namespace plait {
namespace {

using Placements = std::map<std::int64_t, ir::Bag::Placement>;

/// The first placement that ends after `position`.
Placements::const_iterator first_after(const Placements& placements, std::int64_t position) {
  const auto next = placements.upper_bound(position);
  return next != placements.begin() && std::prev(next)->second.end > position ? std::prev(next) : next;
}

void place(Placements& placements, const ir::Bag::Placement& fresh) {
  // Most tensors are mapped in order.
  const bool is_last = placements.empty() || placements.rbegin()->second.end <= fresh.begin;
  auto next = is_last ? placements.end() : first_after(placements, fresh.begin);
  while (next != placements.end() && next->first < fresh.end) {
    const ir::Bag::Placement old = next->second;
    next = placements.erase(next);
    if (old.begin < fresh.begin) placements.insert(next, {old.begin, {old.begin, fresh.begin, old.tile}});
    if (old.end > fresh.end) next = placements.insert(next, {fresh.end, {fresh.end, old.end, old.tile}});
  }
  placements.insert(next, {fresh.begin, fresh});
}

void place(const std::vector<graph::Run>& runs, int tile) {
  for (const graph::Run& run : runs) {
    run.for_each_range([&](std::int64_t begin, std::int64_t end) {
      place(run.source->placements, {begin, end, tile});
    });
  }
}

}  // namespace

void graph::check_tile(const TileMachine& machine, int tile) {
  if (tile < 0 || tile >= machine.tiles)
    fail("tile {} is out of range: the machine has tiles [0, {})", tile, machine.tiles);
}

void Graph::set_tile(const Tensor& tensor, int tile) {
  const std::vector<graph::Run> runs = runs_in_any_order(graph::view_in(state_, tensor));
  const auto where = [&] { return runs.empty() ? "an empty tensor" : runs[0].describe(); };
  with_context(where, [&] { graph::check_tile(machine(), tile); });
  place(runs, tile);
}

void Graph::map_linearly(const Tensor& tensor, std::int64_t least_per_tile, std::int64_t grain) {
  const graph::View& view = graph::view_in(state_, tensor);
  if (least_per_tile < 0 || grain < 1)
    fail("cannot map at least {} elements to a tile in grains of {}", least_per_tile, grain);
  const std::int64_t size = tensor.size();
  if (size == 0) return;
  const std::int64_t per_tile =
      round_up(std::clamp(least_per_tile, ceil_div(size, machine().tiles), size), std::min(grain, size));
  for (int tile = 0; tile * per_tile < size; ++tile)
    place(runs_of(view, tile * per_tile, std::min(size, (tile + 1) * per_tile)), tile);
}

TileMapping Graph::tile_mapping(const Tensor& tensor) const {
  TileMapping mapping(machine().tiles);
  std::int64_t position = 0;
  for (const graph::Run& run : runs_of(graph::view_in(state_, tensor))) {
    const Placements& placements = run.source->placements;
    run.for_each_range([&](std::int64_t begin, std::int64_t end) {
      for (auto next = first_after(placements, begin); next != placements.end() && next->first < end;
           ++next) {
        const Interval part{position + std::max(begin, next->first) - begin,
                            position + std::min(end, next->second.end) - begin};
        std::vector<Interval>& parts = mapping[next->second.tile];
        if (parts.empty() || parts.back().end != part.begin) parts.push_back(part);
        parts.back().end = part.end;
      }
      position += end - begin;
    });
  }
  return mapping;
}

}  // namespace plait
