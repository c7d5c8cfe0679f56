// What the handles point to. These headers are C++11, so they never see inside Plait's.
#pragma once

#include "plait/export.hpp"
#include "poplar/detail/standard.hpp"

namespace plait {
class ComputeSet;
class Tensor;
}  // namespace plait

namespace poplar {
namespace detail {
struct Access;
struct Compiled;
struct GraphState;
struct Statements;
struct VertexState;
}  // namespace detail
}  // namespace poplar
