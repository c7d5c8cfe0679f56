// With stride s, position q * s + p of the spread is the sum over t of x[q - t] * w[t * s + p]. So each phase
// p is an ordinary convolution with every s-th weight, flipped. One convolution computes all the phases that
// have the same number of taps as extra features, and views interleave them. The weights are never padded
// with zeros, which would carry an infinity or NaN to outputs that the kernel does not cover. Zeros are
// stuffed into the input only along a dilated axis.
#include "nn/transposed_conv.hpp"

#include <algorithm>
#include <functional>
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

/// Neighbouring phases of one axis that have the same number of taps.
struct Phases {
  std::int64_t first;
  std::int64_t count;
  std::int64_t taps;
};

/// Where the stride does not divide the kernel, the first phases have one tap more. Those with none are left
/// out.
std::vector<Phases> phases_of(const ops::Slide& slide) {
  const std::int64_t longer = slide.kernel % slide.stride;
  const std::int64_t taps = slide.kernel / slide.stride;
  std::vector<Phases> runs;
  if (longer > 0) runs.push_back({0, longer, taps + 1});
  if (taps > 0) runs.push_back({longer, slide.stride - longer, taps});
  return runs;
}

/// Replaces the kernel's `axis` with two: the flipped taps, and the phase.
Tensor split_phases(const Tensor& weights, int axis, const ops::Slide& slide, const Phases& phases,
                    const Tensor& zero) {
  const Shape split = {ceil_div(slide.kernel, slide.stride), std::min(slide.stride, slide.kernel)};
  return pad_axis(weights, axis, 0, split[0] * split[1] - slide.kernel, zero)
      .reshape(splice(weights.shape(), axis, axis + 1, split))
      .slice(axis, 0, phases.taps)
      .slice(axis + 1, phases.first, phases.first + phases.count)
      .flip(axis);
}

/// Convolves with weights [channels, features / groups, (taps, phases)...], and returns [batch, features,
/// (spatial, phases)...].
Tensor convolve_phases(Program& program, const Tensor& x, const Tensor& weights, const Window& window,
                       std::int64_t groups) {
  const int rank = x.rank() - 2;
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
  const int rank = static_cast<int>(slides.size());

  // Pad only so far as the part that is kept needs it.
  Window window{.pad_before = Shape(rank)};
  Shape skipped;
  for (int i = 0; i < rank; ++i) {
    const ops::Slide& slide = slides[i];
    skipped.push_back(
        std::min(slide.pad_before / slide.stride, (phases_of(slide).back().taps - 1) * slide.dilation));
    window.dilations.push_back(slide.dilation);
    window.pad_after.push_back(
        std::max<std::int64_t>(ceil_div(slide.pad_before + extents[i], slide.stride) - x.dim(2 + i), 0));
  }

  // Joins the phases of axis `i` and the later ones, given weights whose earlier axes are split.
  const std::function<Tensor(const Tensor&, int)> all_phases = [&](const Tensor& split, int i) {
    if (i == rank) return convolve_phases(program, x, split, window, groups);
    std::vector<Tensor> parts;
    for (const Phases& phases : phases_of(slides[i])) {
      window.pad_before[i] = (phases.taps - 1) * slides[i].dilation - skipped[i];
      parts.push_back(
          all_phases(split_phases(split, 2 + 2 * i, slides[i], phases, zero_like(graph, weights)), i + 1));
    }
    const Tensor joined = parts.size() == 1 ? parts[0] : concat(parts, 3 + 2 * i);
    return pad_axis(joined, 3 + 2 * i, 0, slides[i].stride - joined.dim(3 + 2 * i), zero);
  };
  Tensor y = all_phases(weights, 0);

  Shape shape = {y.dim(0), y.dim(1)};
  for (int i = 0; i < rank; ++i) shape.push_back(element_count({y.dim(2 + 2 * i), slides[i].stride}));
  y = y.reshape(shape);
  for (int i = 0; i < rank; ++i) {
    const std::int64_t start = slides[i].pad_before - skipped[i] * slides[i].stride;
    y = y.slice(2 + i, start, start + extents[i]);
  }
  return y;
}

}  // namespace plait::nn
