// What the handles point to. These headers are C++11, so they never see inside Plait's.
#pragma once

#include "plait/export.hpp"
#include "poplar/detail/standard.hpp"

namespace plait {
class Tensor;
}  // namespace plait

namespace poplar {
namespace detail {
struct Access;
struct Compiled;
struct GraphState;
struct SetState;
struct Step;
struct VertexState;

template <class T>
struct Recorded;
/// Something that a call has made in a Graph.
template <class T>
using Handle = std::shared_ptr<Recorded<T>>;
}  // namespace detail
}  // namespace poplar
