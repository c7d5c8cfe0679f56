// <plait/vertex.hpp> under Poplar's names, with the standard headers that such codelets take for granted.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "HalfFloat.hpp"

// NOLINTBEGIN(misc-unused-using-decls): they are for codelets
namespace poplar {

using plait::InOut;
using plait::Input;
using plait::MultiVertex;
using plait::Output;
using plait::Vector;
using plait::VectorLayout;
using plait::VectorList;
using plait::VectorListLayout;
using plait::Vertex;

}  // namespace poplar
// NOLINTEND(misc-unused-using-decls)
