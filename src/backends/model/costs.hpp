// What instructions cost on a tile machine. docs/programs.md states the model.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "base/shape.hpp"
#include "plait/experimental/ir.hpp"

namespace plait::model {

/// The tile of element `position` of a Bag, and how far that tile's share goes on.
/// What the user has not placed is spread evenly, but not thinner than 128 bytes to a tile.
ir::Bag::Placement placement_at(const TileMachine& machine, const ir::Bag& bag, std::int64_t position);

/// Calls `visit(placement)` for each tile's part of elements [begin, end).
template <class Visit>
void for_each_placement(const TileMachine& machine, const ir::Bag& bag, std::int64_t begin, std::int64_t end,
                        const Visit& visit) {
  while (begin < end) {
    ir::Bag::Placement part = placement_at(machine, bag, begin);
    part.end = std::min(part.end, end);
    visit(part);
    begin = part.end;
  }
}

struct Cost {
  std::int64_t compute = 0;
  std::int64_t exchange = 0;
  std::int64_t sync = 0;
  /// What each tile holds, during the step, of other tiles' data. It is empty if no tile holds any.
  std::vector<std::size_t> buffer_bytes{};
  /// How long each tile computes. It is empty if no tile computes.
  std::vector<std::int64_t> tile_cycles{};
};

/// Call it in program order: it notes on temporaries where their elements lie.
Cost cost_of(const TileMachine& machine, const ir::Instr& instr);

}  // namespace plait::model
