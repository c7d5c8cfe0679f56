// The shape arithmetic that exporters write, followed through short tensors of whole numbers.
#pragma once

#include <optional>

#include "graph/lengths/extent.hpp"
#include "plait/graph.hpp"

namespace plait::graph {

/// A vector of int64 that holds `extents`, in the Graph of `other`.
Tensor spell(const Tensor& other, const Extents& extents);

/// The elements of `x` in row-major order, if it is short and they follow from constants and lengths.
std::optional<Extents> spelled_by(const Tensor& x);

/// `x` as a constant if its elements are fixed though they come from lengths, and otherwise `x` itself.
Tensor simplified(const Tensor& x);

}  // namespace plait::graph
