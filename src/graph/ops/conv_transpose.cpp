// Transposed convolution, by polyphase decomposition. With stride s, position q * s + p of the uncropped
// result is the sum over t of x[q - t] * w[t * s + p]. Each phase p is computed as a map of its own, and
// views interleave them.
//
// The weights are never padded with zeros to a multiple of the stride, since that would carry an infinity or
// NaN to outputs that the kernel does not cover. Zeros are stuffed into the input only along a dilated axis.
#include <algorithm>
#include <utility>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/views.hpp"
#include "graph/window.hpp"
#include "ops/overlap_add.hpp"

namespace plait {
namespace {

using graph::pad_axis;

/// Neighbouring phases of one axis that have the same number of taps.
struct Phases {
  std::int64_t first;
  std::int64_t count;
  std::int64_t taps;
};

/// One spatial axis, of which the result keeps `extent` positions, from `pad_before` on.
struct PhasedAxis : ops::Slide {
  std::int64_t extent = 0;

  /// Where the stride does not divide the kernel, the first phases have one tap more. Those with no taps are
  /// left out.
  std::vector<Phases> phases() const {
    const std::int64_t longer = kernel % stride;
    const std::int64_t taps = kernel / stride;
    std::vector<Phases> runs;
    if (longer > 0) runs.push_back({0, longer, taps + 1});
    if (taps > 0) runs.push_back({longer, stride - longer, taps});
    return runs;
  }

  /// Each phase is computed for q in [first(), end()), which covers the part that is kept.
  std::int64_t first() const { return std::min(pad_before / stride, (phases().back().taps - 1) * dilation); }
  std::int64_t end(std::int64_t input) const {
    return std::max(ceil_div(pad_before + extent, stride), input);
  }
};

using PhasedAxes = std::vector<PhasedAxis>;

/// `x` with `step - 1` zeros between the neighbours along `axis`.
Tensor stuff_zeros(const Tensor& x, int axis, std::int64_t step) {
  const std::int64_t extent = x.dim(axis);
  if (extent < 2) return x;
  return pad_axis(x.reshape(splice(x.shape(), axis, axis + 1, {extent, 1})), axis + 1, 0, step - 1)
      .reshape(splice(x.shape(), axis, axis + 1, {element_count({extent, step})}))
      .slice(axis, 0, (extent - 1) * step + 1);
}

/// Joins the runs of phases along `axis`, and adds zeros for the phases that have no taps.
Tensor join_phases(const std::vector<Tensor>& runs, int axis, std::int64_t stride) {
  const Tensor joined = concat(runs, axis);
  return pad_axis(joined, axis, 0, stride - joined.dim(axis));
}

/// Replaces the kernel's `axis` with two: the flipped taps, and the phase.
Tensor split_phases(const Tensor& weights, int axis, const ops::Slide& slide, const Phases& phases) {
  const Shape split = {ceil_div(slide.kernel, slide.stride), std::min(slide.stride, slide.kernel)};
  return pad_axis(weights, axis, 0, split[0] * split[1] - slide.kernel)
      .reshape(splice(weights.shape(), axis, axis + 1, split))
      .slice(axis, 0, phases.taps)
      .slice(axis + 1, phases.first, phases.first + phases.count)
      .flip(axis);
}

/// One convolution with weights [channels, features / groups, (taps, phases)...], which computes the phases
/// as extra features. Returns [batch, features, (q, phase)...].
Tensor convolve_phases(Program& program, const Tensor& x, const Tensor& weights, const PhasedAxes& axes,
                       std::int64_t groups) {
  const int rank = x.rank() - 2;
  Window window;
  for (int i = 0; i < rank; ++i) {
    window.dilations.push_back(axes[i].dilation);
    window.pad_before.push_back((weights.dim(2 + 2 * i) - 1) * axes[i].dilation - axes[i].first());
    window.pad_after.push_back(axes[i].end(x.dim(2 + i)) - x.dim(2 + i));
  }

  // The convolution's features run through the groups, the phases and a group's features.
  Axes order = {0};
  for (int i = 0; i < rank; ++i) order.push_back(4 + 2 * i);
  order.insert(order.end(), {2, 1});
  for (int i = 0; i < rank; ++i) order.push_back(3 + 2 * i);
  const Tensor kernels =
      weights.reshape(splice(weights.shape(), 0, 1, {groups, weights.dim(0) / groups})).permute(order);
  const Shape features(kernels.shape().begin(), kernels.shape().begin() + rank + 2);
  Tensor y =
      conv(program, x, kernels.reshape(splice(kernels.shape(), 0, rank + 2, {element_count(features)})),
           window, groups);

  order = {0, 1, rank + 2};
  for (int i = 0; i < rank; ++i) order.insert(order.end(), {rank + 3 + i, 2 + i});
  y = y.reshape(splice(y.shape(), 1, 2, features)).permute(order);
  return y.reshape(splice(y.shape(), 1, 3, {groups * weights.dim(1)}));
}

/// All the phases, by a convolution for each combination of the axes' runs of phases. The kernel's axes
/// before `i` have been split already. Returns [batch, features, (q, phase)...].
Tensor phases_by_convolutions(Program& program, const Tensor& x, const Tensor& weights,
                              const PhasedAxes& axes, std::int64_t groups, int i = 0) {
  if (i == std::ssize(axes)) return convolve_phases(program, x, weights, axes, groups);
  std::vector<Tensor> runs;
  for (const Phases& phases : axes[i].phases()) {
    const Tensor split = split_phases(weights, 2 + 2 * i, axes[i], phases);
    runs.push_back(phases_by_convolutions(program, x, split, axes, groups, i + 1));
  }
  return join_phases(runs, 3 + 2 * i, axes[i].stride);
}

/// The whole result, by one product of every pixel with every tap, whose maps are then shifted and added.
Tensor by_overlap_add(Program& program, const Tensor& x, const Tensor& weights, const PhasedAxes& axes,
                      std::int64_t groups) {
  const DType wide = x.dtype() == DType::float16 ? DType::float32 : x.dtype();
  const auto grouped = [&](const Tensor& tensor, int channel_axis) {
    const Shape& shape = tensor.shape();
    const Shape matrices = {groups, x.dim(1) / groups,
                            element_count({shape.begin() + channel_axis + 1, shape.end()})};
    return graph::as_type(program, tensor, wide).reshape(splice(shape, channel_axis, x.rank(), matrices));
  };
  Shape shape = splice(weights.shape(), 0, 2, {x.dim(0), groups * weights.dim(1)});
  shape.insert(shape.end(), x.shape().begin() + 2, x.shape().end());
  const Tensor maps = matmul(program, grouped(weights, 0).transpose(), grouped(x, 1)).reshape(shape);
  Shape extents;
  for (const PhasedAxis& axis : axes) extents.push_back(axis.extent);
  const auto op = std::make_shared<ops::OverlapAdd>(ops::Window(axes.begin(), axes.end()), extents);
  return graph::as_type(program, graph::apply(program, op, {maps}), x.dtype());
}

/// With few features, the convolutions of the phases leave most of their vector lanes empty.
bool prefers_overlap_add(const Tensor& x, const Tensor& weights, std::int64_t groups) {
  constexpr std::int64_t kMostFeatures = 8;
  // The product has a map for each tap and feature, so this bounds its memory.
  constexpr std::int64_t kMostMaps = 256;
  return weights.size() > 0 && groups * weights.dim(1) <= kMostFeatures &&
         groups * weights[0].size() <= std::max(kMostMaps, 2 * x.dim(1));
}

PhasedAxes checked_axes(const Tensor& x, const Tensor& weights, const Window& window, Shape output_padding) {
  const ops::Window slides = graph::to_slides(splice(weights.shape(), 0, 2, {}), window);
  if (output_padding.empty()) output_padding.resize(slides.size());
  if (output_padding.size() != slides.size())
    fail("output_padding needs an entry for each spatial axis of {}, not {}", x.shape(), output_padding);

  PhasedAxes axes;
  for (int i = 0; i < std::ssize(slides); ++i) {
    const auto& [kernel, stride, dilation, before, after] = slides[i];
    const auto check = [&](std::string_view name, std::int64_t value, std::int64_t least) {
      if (value < least || value > limits::kWindow)
        fail("the {} of spatial axis {} must be from {} to {}, not {}", name, i, least, limits::kWindow,
             value);
    };
    check("kernel", kernel, 1);
    check("stride", stride, 1);
    check("dilation", dilation, 1);
    for (const std::int64_t padding : {before, after, output_padding[i]}) check("padding", padding, 0);

    const std::int64_t uncropped =
        element_count({x.dim(2 + i), stride}) - stride + (kernel - 1) * dilation + 1;
    const std::int64_t extent = uncropped + output_padding[i] - before - after;
    if (extent < 1) fail("spatial axis {} of the output would have an extent of {}", i, extent);
    axes.push_back({slides[i], extent});
  }
  return axes;
}

}  // namespace

Tensor conv_transpose(Program& program, const Tensor& x, const Tensor& weights, const Window& window,
                      std::int64_t groups, const Shape& output_padding) {
  if (x.rank() < 3 || x.rank() > 5)
    fail("conv_transpose needs [batch, channels] and one to three spatial axes, not {}", x.shape());
  if (groups < 1 || weights.rank() != x.rank() || weights.dim(0) != x.dim(1) || x.dim(1) % groups != 0) {
    fail("the input {} in {} group(s) needs weights [channels, features / groups, kernel...], not {}",
         x.shape(), groups, weights.shape());
  }
  if (!is_float(x.dtype()) || weights.dtype() != x.dtype())
    fail("conv_transpose needs operands of one floating-point type, not {} and {}", x.dtype(),
         weights.dtype());

  PhasedAxes axes = checked_axes(x, weights, window, output_padding);
  if (graph::has_lengths(x)) {
    // The zeros past a length add nothing, so the result is the front of that for the capacity.
    const Tensor y =
        conv_transpose(program, graph::at_capacity(x, 0), weights, window, groups, output_padding);
    graph::Extents extents = graph::extents_of(y);
    extents[0] = graph::extent_of(x, 0);
    for (int i = 2; i < x.rank(); ++i)
      extents[i] = greatest(extents[i] + (graph::extent_of(x, i) - x.dim(i)) * axes[i - 2].stride, 0);
    return graph::with_extents(y, extents);
  }
  if (prefers_overlap_add(x, weights, groups)) return by_overlap_add(program, x, weights, axes, groups);
  Tensor input = x;
  for (int i = 2; PhasedAxis & axis : axes) {
    // The stride makes no difference to a single pixel, and a smaller one has fewer phases.
    if (x.dim(i) < 2) axis.stride = std::min(axis.stride, axis.kernel);
    if (axis.dilation > 1) input = stuff_zeros(input, i, std::exchange(axis.stride, 1));
    ++i;
  }
  Tensor y = phases_by_convolutions(program, input, weights, axes, groups);

  Shape shape = {y.dim(0), y.dim(1)};
  for (int i = 0; i < std::ssize(axes); ++i)
    shape.push_back(element_count({y.dim(2 + 2 * i), axes[i].stride}));
  y = y.reshape(shape);
  for (int i = 2; const PhasedAxis& axis : axes) {
    const std::int64_t start = axis.pad_before - axis.first() * axis.stride;
    y = y.slice(i++, start, start + axis.extent);
  }
  return y;
}

}  // namespace plait
