// With stride s, position q * s + p of the spread is the sum over t of x[q - t] * w[t * s + p]. So each phase
// p is an ordinary convolution with every s-th weight, flipped. One convolution computes all the phases as
// extra features, and views interleave them. No zeros are stuffed into the input, but along a
// dilated axis, where the weights would need them instead, and far more.
#include "nn/transposed_conv.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"

namespace plait::nn {
namespace {

/// `x` with `step - 1` zeros between the neighbours along `axis`.
Tensor spread_out(const Tensor& x, int axis, std::int64_t step, const Tensor& zero) {
  const std::int64_t extent = x.dim(axis);
  if (extent < 2) return x;
  return pad_axis(x.reshape(splice(x.shape(), axis, axis + 1, {extent, 1})), axis + 1, 0, step - 1, zero)
      .reshape(splice(x.shape(), axis, axis + 1, {element_count({extent, step})}))
      .slice(axis, 0, (extent - 1) * step + 1);
}

/// Those past the kernel are zero.
std::int64_t phase_count(const ops::Slide& slide) { return std::min(slide.stride, slide.kernel); }

/// Replaces the kernel's `axis` with two: the flipped taps, and the phase.
Tensor split_phases(Tensor weights, int axis, const ops::Slide& slide, const Tensor& zero) {
  const Shape split = {ceil_div(slide.kernel, slide.stride), phase_count(slide)};
  weights = pad_axis(weights, axis, 0, split[0] * split[1] - slide.kernel, zero);
  return weights.reshape(splice(weights.shape(), axis, axis + 1, split)).flip(axis);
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
Tensor interleave(const Tensor& phases, const ops::Window& slides, std::int64_t groups, std::int64_t features,
                  const Tensor& zero) {
  const int rank = static_cast<int>(slides.size());
  Shape channels = {groups};
  for (const ops::Slide& slide : slides) channels.push_back(phase_count(slide));
  channels.push_back(features);

  Axes order = {0, 1, rank + 2};
  Shape shape = {phases.dim(0), groups * features};
  for (int i = 0; i < rank; ++i) {
    order.insert(order.end(), {rank + 3 + i, 2 + i});
    shape.push_back(element_count({phases.dim(2 + i), slides[i].stride}));
  }
  Tensor y = phases.reshape(splice(phases.shape(), 1, 2, channels)).permute(order);
  for (int i = 0; i < rank; ++i)
    y = pad_axis(y, 4 + 2 * i, 0, slides[i].stride - phase_count(slides[i]), zero);
  return y.reshape(shape);
}

}  // namespace

Tensor transposed_conv(Graph& graph, Program& program, Tensor x, const Tensor& weights, ops::Window slides,
                       const Shape& extents, std::int64_t groups) {
  if (groups < 1 || weights.dim(0) != x.dim(1) || x.dim(1) % groups != 0) {
    fail("the input {} in {} group(s) needs weights [channels, features / groups, kernel...], not {}",
         x.shape(), groups, weights.shape());
  }
  const Tensor zero = zero_like(graph, x);
  for (int axis = 2; ops::Slide & slide : slides) {
    // A lone pixel has no stride to speak of.
    if (x.dim(axis) < 2) slide.stride = std::min(slide.stride, slide.kernel);
    if (slide.dilation > 1) x = spread_out(x, axis, std::exchange(slide.stride, 1), zero);
    ++axis;
  }
  const Tensor kernels = phase_weights(weights, slides, groups, zero_like(graph, weights));

  // Pad only so far as the part that is kept needs it.
  Window window;
  Shape starts;
  for (int i = 0; i < std::ssize(slides); ++i) {
    const std::int64_t stride = slides[i].stride;
    const std::int64_t start = slides[i].pad_before;
    const std::int64_t reach = (kernels.dim(2 + i) - 1) * slides[i].dilation;
    const std::int64_t skipped = std::min(start / stride, reach);
    window.dilations.push_back(slides[i].dilation);
    window.pad_before.push_back(reach - skipped);
    window.pad_after.push_back(
        std::max<std::int64_t>(ceil_div(start + extents[i], stride) - x.dim(2 + i), 0));
    starts.push_back(start - skipped * stride);
  }

  Tensor y = interleave(conv(program, x, kernels, window, groups), slides, groups, weights.dim(1), zero);
  for (int i = 0; i < std::ssize(slides); ++i) y = y.slice(2 + i, starts[i], starts[i] + extents[i]);
  return y;
}

}  // namespace plait::nn
