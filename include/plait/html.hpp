#pragma once

#include <string>

#include "plait/export.hpp"
#include "plait/tiles.hpp"

namespace plait {

/// A self-contained page that shows how work and memory are balanced over the tiles. It is for people: its
/// form may change.
PLAIT_API std::string to_html(const TileProfile& profile);

}  // namespace plait
