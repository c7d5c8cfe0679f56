// With stride s, position q * s + p of the spread is the sum over t of x[q - t] * w[t * s + p]. So each phase
// p is an ordinary convolution with every s-th weight, flipped. One convolution computes all the phases as
// extra features, and views interleave them. No zeros are stuffed into the input.
#include "nn/transposed_conv.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"

namespace plait::nn {
namespace {

/// Replaces the kernel's `axis` with two: the flipped taps, and the phase.
Tensor split_phases(Tensor weights, int axis, const ops::Slide& slide, const Tensor& zero) {
  const auto as = [&](int axes, const Shape& extents) {
    return weights.reshape(splice(weights.shape(), axis, axis + axes, extents));
  };
  if (slide.dilation > 1) {
    weights = pad_axis(as(1, {slide.kernel, 1}), axis + 1, 0, slide.dilation - 1, zero);
    weights = as(2, {slide.kernel * slide.dilation}).slice(axis, 0, (slide.kernel - 1) * slide.dilation + 1);
  }
  const std::int64_t taps = ceil_div(weights.dim(axis), slide.stride);
  weights = pad_axis(weights, axis, 0, taps * slide.stride - weights.dim(axis), zero);
  return as(1, {taps, slide.stride}).flip(axis);
}

/// From [channels, features / groups, kernel...] to [groups * phases * features, channels / groups, taps...].
Tensor phase_weights(Tensor weights, const ops::Window& slides, std::int64_t groups, const Tensor& zero) {
  const int rank = static_cast<int>(slides.size());
  for (int i = 0; i < rank; ++i) weights = split_phases(weights, 2 + 2 * i, slides[i], zero);
  weights = weights.reshape(splice(weights.shape(), 0, 1, {groups, weights.dim(0) / groups}));

  Axes order = {0};
  for (int i = 0; i < rank; ++i) order.push_back(4 + 2 * i);
  order.insert(order.end(), {2, 1});
  for (int i = 0; i < rank; ++i) order.push_back(3 + 2 * i);
  weights = weights.permute(order);
  const Shape& shape = weights.shape();
  return weights.reshape(
      splice(shape, 0, rank + 2, {element_count({shape.begin(), shape.begin() + rank + 2})}));
}

/// From [batch, groups * phases * features, spatial...] to [batch, groups * features, spatial * phases...].
Tensor interleave(const Tensor& phases, const ops::Window& slides, std::int64_t groups,
                  std::int64_t features) {
  const int rank = static_cast<int>(slides.size());
  Shape channels = {groups};
  for (const ops::Slide& slide : slides) channels.push_back(slide.stride);
  channels.push_back(features);

  Axes order = {0, 1, rank + 2};
  Shape shape = {phases.dim(0), groups * features};
  for (int i = 0; i < rank; ++i) {
    order.insert(order.end(), {rank + 3 + i, 2 + i});
    shape.push_back(element_count({phases.dim(2 + i), slides[i].stride}));
  }
  return phases.reshape(splice(phases.shape(), 1, 2, channels)).permute(order).reshape(shape);
}

}  // namespace

Tensor transposed_conv(Graph& graph, Program& program, const Tensor& x, const Tensor& weights,
                       const ops::Window& slides, const Shape& extents, std::int64_t groups) {
  if (groups < 1 || weights.dim(0) != x.dim(1) || x.dim(1) % groups != 0) {
    fail("the input {} in {} group(s) needs weights [channels, features / groups, kernel...], not {}",
         x.shape(), groups, weights.shape());
  }
  const Tensor kernels = phase_weights(weights, slides, groups, zero_like(graph, weights));

  // Pad only so far as the part that is kept needs it.
  Window window;
  Shape starts;
  for (int i = 0; i < std::ssize(slides); ++i) {
    const std::int64_t stride = slides[i].stride;
    const std::int64_t start = slides[i].pad_before;
    const std::int64_t reach = kernels.dim(2 + i) - 1;
    const std::int64_t skipped = std::min(start / stride, reach);
    window.pad_before.push_back(reach - skipped);
    window.pad_after.push_back(
        std::max<std::int64_t>(ceil_div(start + extents[i], stride) - x.dim(2 + i), 0));
    starts.push_back(start - skipped * stride);
  }

  Tensor y = interleave(conv(program, x, kernels, window, groups), slides, groups, weights.dim(1));
  for (int i = 0; i < std::ssize(slides); ++i) y = y.slice(2 + i, starts[i], starts[i] + extents[i]);
  return y;
}

}  // namespace plait::nn
