#pragma once

#include "poplar/Graph.hpp"

namespace poplin {

/// Plait's ops are built in, so every Graph has them already.
inline void addCodelets(poplar::Graph& /*graph*/) {}

}  // namespace poplin
