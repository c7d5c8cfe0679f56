#pragma once

#include "poplar/Graph.hpp"
#include "poplar/detail/operand.hpp"
#include "poputil/exceptions.hpp"

namespace popops {
namespace padding {

/// For `a b c`, EDGE gives `a a | a b c | c c`, and REFLECT gives `c b | a b c | b a`.
enum class Type { EDGE, REFLECT };

/// A number that pads lies on the tile of the first element for EDGE, and otherwise on tile 0.
enum class MappingMethod { NONE, ZERO, EDGE };

}  // namespace padding

// The results are views. Negative padding removes elements. A value is a number or a tensor of one element.

PLAIT_API poplar::Tensor pad(poplar::Graph& graph, const poplar::Tensor& tensor,
                             const std::vector<std::ptrdiff_t>& lower,
                             const std::vector<std::ptrdiff_t>& upper,
                             const poplar::detail::TensorOrNumber& value = 0,
                             padding::MappingMethod method = padding::MappingMethod::ZERO);
PLAIT_API poplar::Tensor pad(poplar::Graph& graph, const poplar::Tensor& tensor, std::ptrdiff_t lower,
                             std::ptrdiff_t upper, unsigned dimension,
                             const poplar::detail::TensorOrNumber& value = 0,
                             padding::MappingMethod method = padding::MappingMethod::ZERO);
PLAIT_API poplar::Tensor pad(const poplar::Tensor& tensor, const std::vector<std::ptrdiff_t>& lower,
                             const std::vector<std::ptrdiff_t>& upper, padding::Type type);
PLAIT_API poplar::Tensor pad(const poplar::Tensor& tensor, std::ptrdiff_t lower, std::ptrdiff_t upper,
                             unsigned dimension, padding::Type type);

}  // namespace popops
