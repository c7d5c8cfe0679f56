// Resizing is separable: each axis that changes is sampled in turn.
#include <algorithm>
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "graph/indexing.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "nn/resample.hpp"

namespace plait::nn::onnx {
namespace {

enum class Mode : std::uint8_t { nearest, linear, cubic };
enum class Rounding : std::uint8_t { half_down, half_up, floor, ceil, up_if_shrinking };
enum class Aspect : std::uint8_t { stretch, not_larger, not_smaller };
enum class Coordinates : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  tf_half_pixel,
  align_corners,
  asymmetric,
  crop,
};

/// A ratio of lengths stays a fraction, so that a position that is exactly a tie is computed as one.
struct Scale {
  double numerator;
  double denominator = 1;
  /// A float only approximates its ratio, and dividing in float is what most often lands on the tie.
  bool is_float = false;

  double value() const { return numerator / denominator; }
  double undo(double x) const {
    return is_float ? static_cast<float>(x / numerator) : x * denominator / numerator;
  }
};

/// How one axis changes.
struct Change {
  int axis;
  double from;
  double to;
  Scale scale;
  double crop_start = 0;
  double crop_end = 1;

  bool is_identity() const { return to == from && scale.value() == 1 && crop_start == 0 && crop_end == 1; }

  /// Where element `i` of the output lies in the input.
  double position(Coordinates coordinates, double i) const {
    switch (coordinates) {
      case Coordinates::half_pixel: return scale.undo(i + 0.5) - 0.5;
      case Coordinates::half_pixel_symmetric: return (from - scale.undo(to)) / 2 + scale.undo(i + 0.5) - 0.5;
      case Coordinates::pytorch_half_pixel: return to > 1 ? scale.undo(i + 0.5) - 0.5 : 0;
      case Coordinates::tf_half_pixel: return scale.undo(i + 0.5);
      case Coordinates::align_corners: return to > 1 ? i * (from - 1) / (to - 1) : 0;
      case Coordinates::asymmetric: return scale.undo(i);
      case Coordinates::crop: break;
    }
    return std::lerp(crop_start, crop_end, to > 1 ? i / (to - 1) : 0.5) * (from - 1);
  }
};

/// The defaults are the meaning of Upsample, and of Resize before opset 11.
struct Method {
  Coordinates coordinates = Coordinates::asymmetric;
  Rounding rounding = Rounding::up_if_shrinking;
  std::optional<Filter> filter{};  // empty for the nearest neighbour
  bool antialias = false;
  float outside = 0;  // the value beyond the input, which only a crop reaches
};

double round_by(Rounding rounding, double position, const Scale& scale) {
  switch (rounding) {
    case Rounding::half_down: return std::ceil(position - 0.5);
    case Rounding::half_up: return std::floor(position + 0.5);
    case Rounding::floor: return std::floor(position);
    case Rounding::ceil: return std::ceil(position);
    case Rounding::up_if_shrinking: break;
  }
  return scale.value() < 1 ? std::ceil(position) : std::floor(position);
}

std::vector<double> positions_of(const Change& change, Coordinates coordinates) {
  check_table(convert<std::int64_t>(change.to));
  if (change.from == 0 && change.to > 0) fail("axis {} has no elements to sample", change.axis);
  std::vector<double> positions(static_cast<std::size_t>(change.to));
  for (std::size_t i = 0; i < positions.size(); ++i) {
    // A crop can lie anywhere; just outside is as good as far outside.
    positions[i] = std::clamp(change.position(coordinates, static_cast<double>(i)), -1.0, change.from);
  }
  return positions;
}

Tensor sample(Graph& graph, Program& program, const Tensor& x, const Method& method, const Change& change) {
  const std::vector<double> positions = positions_of(change, method.coordinates);
  if (method.filter) {
    const double width = method.antialias && change.to > 0 ? std::max(1 / change.scale.value(), 1.0) : 1;
    return interpolate(graph, program, x, change.axis, positions, method.filter->stretched(width));
  }
  return graph::pick(program, x, change.axis, std::ssize(positions), [&](std::int64_t i) {
    const double nearest = round_by(method.rounding, positions[i], change.scale);
    return static_cast<std::int64_t>(std::clamp(nearest, 0.0, change.from - 1));
  });
}

/// Replaces what a crop has sampled from beyond the input.
Tensor fill_outside(Graph& graph, Program& program, const Tensor& y, float fill, const Change& change) {
  std::vector<bool> inside;
  for (const double position : positions_of(change, Coordinates::crop)) {
    inside.push_back(position >= 0 && position <= change.from - 1);
  }
  const Tensor mask = graph.constant(Array::from({std::ssize(inside)}, inside));
  return where(program, along(y, change.axis, mask), y, fill);
}

Tensor resize(Node& node, Program& program, const Method& method, std::vector<Change> changes) {
  std::erase_if(changes, std::mem_fn(&Change::is_identity));
  // Inner axes go first: their gathers move the smallest pieces, and most resizing enlarges.
  std::ranges::sort(changes, std::greater(), &Change::axis);
  Tensor y = node.input(0);
  const DType dtype = y.dtype();
  const bool rounds = method.filter && is_integer(dtype);
  if (rounds) y = cast(program, y, size_of(dtype) == 1 ? DType::float32 : DType::float64);
  if (method.filter) y = widen(program, y);
  for (const Change& change : changes) y = sample(node.graph(), program, y, method, change);
  if (method.coordinates == Coordinates::crop) {
    for (const Change& change : changes) y = fill_outside(node.graph(), program, y, method.outside, change);
  }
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
  method.rounding =
      node.choice<Rounding>("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  method.antialias = node.flag("antialias");
  method.outside = node.real("extrapolation_value", 0);
  const Filter cubic = Filter::cubic(node.real("cubic_coeff_a", -0.75F));
  const bool exclude_outside = node.flag("exclude_outside");
  if (const auto mode = node.choice<Mode>("mode", {"nearest", "linear", "cubic"}); mode != Mode::nearest) {
    method.filter = mode == Mode::linear ? Filter::linear() : cubic;
    method.filter->exclude_outside = exclude_outside;
  }
  return method;
}

Tensor upsample(Node& node, Program& program) {
  const Tensor x = node.input(0);
  std::vector<double> scales;
  if (node.opset() >= 9) {
    scales = node.numbers(1);
  } else if (node.opset() >= 7) {
    std::ranges::copy(node.get<std::vector<float>>("scales"), std::back_inserter(scales));
  } else {
    scales = {1, 1, node.get<float>("height_scale"), node.get<float>("width_scale")};
  }
  Method method;
  if (node.choice<Mode>("mode", {"nearest", node.opset() < 7 ? "bilinear" : "linear"}) == Mode::linear) {
    method.filter = Filter::linear();
  }
  return resize(node, program, method, by_scales(x, axis_range(0, x.rank()), scales));
}

Tensor resize_operator(Node& node, Program& program) {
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
  if (method.coordinates == Coordinates::crop && has_roi) add_crop(node.numbers(1), changes);
  for (const Change& change : changes) refuse_disputed(node.opset(), method.coordinates, change);
  return resize(node, program, method, changes);
}

}  // namespace

Operators resize_operators() { return {{"Resize", resize_operator}, {"Upsample", upsample}}; }

}  // namespace plait::nn::onnx
