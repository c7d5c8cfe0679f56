#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "plait/tiles.hpp"

namespace plait::model {

/// What a graph consists of.
struct Census {
  std::size_t variables = 0;
  std::size_t compute_sets = 0;
  std::map<std::string, std::size_t> vertices;  ///< By class.
  std::size_t unestimated = 0;                  ///< Vertices with no estimate of their cycles.
  std::map<std::string, std::size_t> bytes;     ///< By variable, over all tiles.
};

std::string summarize(const TileProfile& profile, const Census& census);

}  // namespace plait::model
