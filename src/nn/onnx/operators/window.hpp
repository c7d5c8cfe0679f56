// The attributes that convolution and pooling share.
#pragma once

#include "nn/onnx/node.hpp"
#include "ops/window.hpp"

namespace plait::nn::onnx {

enum class AutoPad : std::uint8_t { not_set, valid, same_upper, same_lower };

AutoPad read_auto_pad(Node& node);

/// The spatial extents of a convolution's weights.
Shape read_kernel(Node& node, const Tensor& weights);

/// A list of `count` entries, each from `least` to the limit for windows. They are all `least` by default.
Shape read_window_list(Node& node, std::string_view name, std::size_t count, std::int64_t least);

/// The window over `x`, with only the padding that the node spells out.
ops::Window read_explicit_window(Node& node, const Tensor& x, const Shape& kernel);

/// The window over `x`, with automatic padding worked out.
ops::Window read_window(Node& node, const Tensor& x, const Shape& kernel);

/// The number of positions from the first tap to the last.
inline std::int64_t span_of(const ops::Slide& slide) { return (slide.kernel - 1) * slide.dilation + 1; }

/// How many windows fit along each axis of an image of `extents`.
Shape window_counts(const ops::Window& slides, const Shape& extents);

/// Shares `total` between the two ends. An odd one out goes to the end only for SAME_UPPER.
void share_padding(ops::Slide& slide, std::int64_t total, AutoPad mode);

}  // namespace plait::nn::onnx
