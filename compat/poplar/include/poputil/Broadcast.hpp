#pragma once

#include "poplar/Tensor.hpp"
#include "poputil/exceptions.hpp"

namespace poputil {

/// Gives the tensor of lower rank first dimensions of 1, until the ranks are equal.
PLAIT_API void expandToMatchRanks(poplar::Tensor& a, poplar::Tensor& b);

// These replace tensors by views that are repeated by NumPy's rules.

PLAIT_API void broadcastToMatch(poplar::Tensor& a, const std::vector<std::size_t>& shape);
PLAIT_API void broadcastToMatch(poplar::Tensor& a, poplar::Tensor& b);
PLAIT_API void broadcastToMatch(poplar::Tensor& a, poplar::Tensor& b, poplar::Tensor& c);
PLAIT_API bool canBroadcastToMatch(const poplar::Tensor& a, const poplar::Tensor& b);

}  // namespace poputil
