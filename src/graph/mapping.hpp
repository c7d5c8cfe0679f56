#pragma once

#include "plait/tiles.hpp"

namespace plait::graph {

/// Refuses a tile that the machine lacks.
void check_tile(const TileMachine& machine, int tile);

}  // namespace plait::graph
