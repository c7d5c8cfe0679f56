#include <algorithm>
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

using Change = ops::Resize::Change;
using Coordinates = ops::Resize::Coordinates;
using Method = ops::Resize::Method;
using Scale = ops::Resize::Scale;
using ops::Interpolation;

enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };

/// Replaces what a crop has sampled from beyond the input. Positions are monotonic, so that is at the ends.
Tensor fill_outside(Program& program, const Tensor& y, float fill, const Change& change) {
  const auto is_outside = [&](std::int64_t i) {
    const double position = change.position(Coordinates::crop, static_cast<double>(i));
    return position < 0 || position > change.from - 1;
  };
  const std::int64_t extent = y.dim(change.axis);
  check_table(extent);  // which bounds the search
  std::int64_t begin = 0;
  std::int64_t end = extent;
  while (begin < end && is_outside(begin)) ++begin;
  while (begin < end && is_outside(end - 1)) --end;
  Shape before(y.rank());
  Shape after(y.rank());
  before[change.axis] = begin;
  after[change.axis] = extent - end;
  return pad(program, y.slice(change.axis, begin, end), before, after, PadMode::constant, fill);
}

/// The length that `change` makes of an open one, if the samples lie where they would for any other length.
Extent resized_length(const Extent& length, const Method& method, const Change& change) {
  const double scale = change.scale.value();
  const bool is_local =
      change.scale.is_float && !method.antialias && !method.exclude_outside &&
      (method.coordinates == Coordinates::half_pixel || method.coordinates == Coordinates::asymmetric);
  if (is_local && scale == std::floor(scale)) return length * convert<std::int64_t>(scale);
  const auto divisor = convert<std::int64_t>(std::round(1 / scale));
  const bool divides = is_local && divisor > 1 && scale == 1 / static_cast<float>(divisor) &&
                       scale * static_cast<double>(divisor) >= 1;
  const std::optional<Extent> quotient = divides ? exact_quotient(length, divisor) : std::nullopt;
  return quotient ? *quotient : expect_fixed(length, "where the samples lie depends on the length");
}

/// `resample` at the capacities. The last element of a length is repeated past it, as at the end of an axis.
Tensor resample_open(Program& program, Tensor x, const Method& method, const std::vector<Change>& changes) {
  Extents extents = extents_of(x);
  for (const Change& change : changes) {
    const Extent length = std::exchange(extents[change.axis], convert<std::int64_t>(change.to));
    if (length.is_fixed()) continue;
    extents[change.axis] = change.is_identity() ? length : resized_length(length, method, change);
    if (change.is_identity()) continue;
    const Tensor whole = graph::masked(x, change.axis);
    const Tensor last = graph::scalar_beside(x, greatest(length - 1, 0));
    x = gather(program, whole, minimum(program, positions_along(program, whole, change.axis), last),
               change.axis);
  }
  return graph::with_extents(resample(program, graph::at_capacity(x), method, changes), extents);
}

/// `outside` is the value beyond the input, which only a crop reaches.
Tensor resize(Node& node, Program& program, const Method& method, const std::vector<Change>& changes,
              float outside = 0) {
  const DType dtype = node.input(0).dtype();
  if (method.coordinates == Coordinates::crop) expect_fixed(node.input(0), "a crop needs whole axes");
  Tensor y = has_lengths(node.input(0)) ? resample_open(program, node.input(0), method, changes)
                                        : resample(program, node.input(0), method, changes);
  for (const Change& change : changes) {
    if (method.coordinates == Coordinates::crop && !change.is_identity())
      y = fill_outside(program, y, outside, change);
  }
  const bool rounds = method.interpolation != Interpolation::nearest && is_integer(dtype);
  return as_type(program, rounds ? round(program, y) : y, dtype);
}

std::vector<Change> by_scales(const Tensor& x, const Axes& axes, const std::vector<double>& scales) {
  const auto is_valid = [](double scale) { return scale > 0 && std::isfinite(static_cast<float>(scale)); };
  if (scales.size() != axes.size() || !std::ranges::all_of(scales, is_valid)) {
    fail("the scales must be {} positive numbers, not {}", axes.size(), scales);
  }
  std::vector<Change> changes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(x.dim(axes[i]));
    // In float, 10 * 0.7 is the 7 that was meant.
    const double to = scales[i] == 1 ? from : std::floor(static_cast<float>(from * scales[i]));
    changes.push_back({axes[i], from, to, {scales[i], 1, scales[i] != 1}});
  }
  return changes;
}

std::vector<Change> by_sizes(const Tensor& x, const Axes& axes, const Shape& sizes, Aspect aspect) {
  expect_fixed(x, "it is resized to a size");
  if (sizes.size() != axes.size() || std::ranges::any_of(sizes, [](std::int64_t size) { return size < 0; })) {
    fail("the sizes must be {} extents, not {}", axes.size(), sizes);
  }
  std::vector<Change> changes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const auto from = static_cast<double>(x.dim(axes[i]));
    const auto to = static_cast<double>(sizes[i]);
    changes.push_back({axes[i], from, to, from > 0 ? Scale{to, from} : Scale{1}});
  }
  if (aspect == Aspect::stretch) return changes;

  const auto [least, most] =
      std::ranges::minmax(changes, {}, [](const Change& c) { return c.scale.value(); });
  for (Change& change : changes) {
    change.scale = aspect == Aspect::not_larger ? least.scale : most.scale;
    change.to = std::floor(change.from * change.scale.numerator / change.scale.denominator + 0.5);
  }
  return changes;
}

void add_crop(const std::vector<double>& roi, std::vector<Change>& changes) {
  if (roi.size() != 2 * changes.size() ||
      !std::ranges::all_of(roi, [](double x) { return std::isfinite(x); })) {
    fail("roi must be {} finite numbers, not {}", 2 * changes.size(), roi);
  }
  for (std::size_t i = 0; i < changes.size(); ++i) {
    changes[i].crop_start = roi[i];
    changes[i].crop_end = roi[changes.size() + i];
  }
}

/// Opset 19 lets a scaled length be fractional, and its tests align the corners to that. Its formula, like
/// every runtime and all earlier opsets, aligns them to the whole length. So neither answer can be trusted.
void refuse_disputed(int opset, Coordinates coordinates, const Change& change) {
  const auto length = static_cast<float>(change.from * change.scale.value());
  if (opset >= 19 && coordinates == Coordinates::align_corners && change.scale.is_float &&
      length != change.to) {
    fail(
        "from opset 19, align_corners is ambiguous where a scale gives a fractional length ({} on axis {}); "
        "give sizes instead",
        length, change.axis);
  }
}

Method read_method(Node& node) {
  Method method;
  method.coordinates =
      node.choice<Coordinates>("coordinate_transformation_mode",
                               {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                "tf_half_pixel_for_nn", "align_corners", "asymmetric", "tf_crop_and_resize"});
  method.rounding = node.choice<ops::Resize::Rounding>(
      "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.antialias = node.flag("antialias");
  method.cubic_slope = node.real("cubic_coeff_a", -0.75F);
  method.exclude_outside = node.flag("exclude_outside");
  method.interpolation = node.choice<Interpolation>("mode", {"nearest", "linear", "cubic"});
  return method;
}

Results upsample(Node& node, Program& program) {
  if (const auto obstacle = node.obstacle_to(std::array<std::size_t, 1>{1})) return *obstacle;
  const Tensor x = node.input(0);
  std::vector<double> scales;
  if (node.opset() >= 9) {
    scales = node.numbers(1);
  } else if (node.opset() >= 7) {
    std::ranges::copy(node.get<std::vector<float>>("scales"), std::back_inserter(scales));
  } else {
    scales = {1, 1, node.get<float>("height_scale"), node.get<float>("width_scale")};
  }
  const Method method{
      node.choice<Interpolation>("mode", {"nearest", node.opset() < 7 ? "bilinear" : "linear"})};
  return resize(node, program, method, by_scales(x, axis_range(0, x.rank()), scales));
}

Results resize_operator(Node& node, Program& program) {
  if (node.opset() < 11) return upsample(node, program);
  const Tensor x = node.input(0);
  const Method method = read_method(node);
  const Shape listed = node.find<Shape>("axes").value_or(Shape());
  const Axes axes = listed.empty() ? axis_range(0, x.rank()) : to_axes(listed, x.rank());
  const auto aspect =
      node.choice<Aspect>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});

  // Opset 11 could not leave an input out, so an empty one is also absent.
  const auto has = [&](std::size_t index) { return node.has_input(index) && node.input(index).size() > 0; };
  const bool has_roi = has(1);
  if (has(2) == has(3)) fail("exactly one of scales and sizes must be given");
  std::vector<Change> changes =
      has(2) ? by_scales(x, axes, node.numbers(2)) : by_sizes(x, axes, node.integers(3), aspect);
  if (method.coordinates == Coordinates::crop && has_roi) {
    if (const auto obstacle = node.obstacle_to(std::array<std::size_t, 1>{1})) return *obstacle;
    add_crop(node.numbers(1), changes);
  }
  for (const Change& change : changes) refuse_disputed(node.opset(), method.coordinates, change);
  return resize(node, program, method, changes, node.real("extrapolation_value", 0));
}

}  // namespace

Operators resize_operators() {
  return {{"Resize", resize_operator, kOpen, {2, 3}}, {"Upsample", upsample, kOpen}};
}

}  // namespace plait::nn::onnx
