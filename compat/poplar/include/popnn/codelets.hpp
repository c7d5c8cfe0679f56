#pragma once

#include "poplar/Graph.hpp"

namespace popnn {

/// Plait's ops are built in, so every Graph has them already.
inline void addCodelets(poplar::Graph& /*graph*/) {}

}  // namespace popnn
