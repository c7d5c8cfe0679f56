#pragma once

#include "ops/window.hpp"
#include "plait/plait.hpp"

namespace plait::nn {

/// Spreads each pixel of x [batch, channels, spatial...] through weights [channels, features / groups,
/// kernel...]. Along each spatial axis the result starts `pad_before` into the spread, and has the length in
/// `extents`; where it reaches past the spread it is zero.
Tensor transposed_conv(Graph& graph, Program& program, Tensor x, const Tensor& weights, ops::Window slides,
                       const Shape& extents, std::int64_t groups);

}  // namespace plait::nn
