#pragma once

#include "formats/html.hpp"
#include "plait/tiles.hpp"

namespace plait::html {

/// The balance of work and memory over the tiles, and the cycles of each step.
void add_tiles(Page& page, const TileProfile& profile);

}  // namespace plait::html
