// Operators that take parts of tensors, or put parts together.
#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

Tensor concatenate(Node& node, Program& /*program*/) {
  return concat(node.all_inputs(), normalize_axis(node.get<std::int64_t>("axis"), node.input(0).rank()));
}

Shape split_sizes(Node& node, std::int64_t extent) {
  if (const auto sizes = node.find_list("split", 13, 1); sizes && !sizes->empty()) return *sizes;
  const auto count = static_cast<std::int64_t>(node.output_count());
  const auto declared = node.find<std::int64_t>("num_outputs");
  if (declared && declared != count) fail("num_outputs is {}, but there are {} outputs", *declared, count);
  Shape sizes(count, ceil_div(extent, count));
  if (declared) sizes.back() = extent - (count - 1) * sizes.front();
  return sizes;
}

std::vector<Tensor> split(Node& node, Program& /*program*/) {
  const Tensor x = node.input(0);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  const Shape sizes = split_sizes(node, x.dim(axis));
  if (sizes.size() != node.output_count())
    fail("{} outputs cannot have the sizes {}", node.output_count(), sizes);
  return cut(x, axis, sizes);
}

Tensor slice_axis(const Tensor& x, int axis, std::int64_t start, std::int64_t end, std::int64_t step) {
  if (step == 0) fail("a step cannot be 0");
  const std::int64_t extent = x.dim(axis);
  if (extent == 0) return x;
  const auto place = [&](std::int64_t position, std::int64_t low, std::int64_t high) {
    return std::clamp(position < 0 ? position + extent : position, low, high);
  };
  if (step > 0) {
    start = place(start, 0, extent);
    return x.slice(axis, start, place(end, start, extent), step);
  }
  const std::int64_t last = extent - 1;
  start = place(start, 0, last);
  return x.flip(axis).slice(axis, last - start, last - place(end, -1, start), -std::max(step, -extent));
}

Tensor slice(Node& node, Program& /*program*/) {
  Tensor x = node.input(0);
  const Shape starts = node.get_list("starts", 10, 1);
  const Shape ends = node.get_list("ends", 10, 2);
  const Axes leading = axis_range(0, static_cast<int>(starts.size()));
  const Axes axes =
      to_axes(node.find_list("axes", 10, 3).value_or(Shape(leading.begin(), leading.end())), x.rank());
  const Shape steps = node.find_list("steps", 10, 4).value_or(Shape(starts.size(), 1));
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    fail("starts {}, ends {}, axes {} and steps {} must have one length", starts, ends, axes, steps);
  }
  for (std::size_t i = 0; i < axes.size(); ++i) x = slice_axis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Tensor take(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const Tensor indices = node.input(1);
  const int axis = normalize_axis(node.integer("axis", 0), x.rank());
  // One fixed index, as in `x[:, 0]`, makes a view.
  const auto known = is_integer(indices.dtype()) ? node.number_if_known(1) : std::nullopt;
  if (!known) return gather(program, x, indices, axis);
  const auto index = convert<std::int64_t>(*known);
  const std::int64_t position = index < 0 ? index + x.dim(axis) : index;
  if (position < 0 || position >= x.dim(axis)) {
    fail("index {} is out of range for axis {} of {}", index, axis, x.shape());
  }
  return x.slice(axis, position, position + 1).reshape(splice(x.shape(), axis, axis + 1, indices.shape()));
}

/// The input, cropped where the pads are negative, and what is left to add round each axis.
GraphValue::Padding read_margins(Node& node) {
  Tensor x = node.input(0);
  const Shape pads = node.get_list("pads", 11, 1);
  const Axes axes = node.has_input(3) ? to_axes(node.integers(3), x.rank()) : axis_range(0, x.rank());
  const auto is_sane = [](std::int64_t pad) { return pad >= -limits::kElements && pad <= limits::kElements; };
  if (pads.size() != 2 * axes.size() || !std::ranges::all_of(pads, is_sane)) {
    fail("pads must be {} numbers, each at most {} in size, not {}", 2 * axes.size(), limits::kElements,
         pads);
  }
  Shape before(x.rank());
  Shape after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    before[axis] = std::max<std::int64_t>(pads[i], 0);
    after[axis] = std::max<std::int64_t>(pads[axes.size() + i], 0);
    x = x.slice(axis, before[axis] - pads[i], x.dim(axis) - (after[axis] - pads[axes.size() + i]));
  }
  return {x, before, after};
}

/// The scalar that a constant Pad adds, and whether it is surely zero.
std::pair<Tensor, bool> read_fill(Node& node) {
  if (node.has_input(2)) return {node.input(2).reshape({}), node.number_if_known(2) == 0};
  const float value = node.opset() < 11 ? node.real("value", 0) : 0;
  return {node.constant(to_array(node.input(0).dtype(), {}, std::vector{value})), value == 0};
}

GraphValue padding(Node& node, Program& program) {
  const auto mode = node.choice<PadMode>("mode", {"constant", "edge", "reflect", "wrap"});
  const GraphValue::Padding margins = read_margins(node);
  const auto [fill, is_zero] = read_fill(node);

  const auto is_padded = [&](int axis) { return margins.before[axis] + margins.after[axis] > 0; };
  const Axes axes = axis_range(0, margins.inner.rank());
  const auto first_padded = std::ranges::find_if(axes, is_padded);
  if (first_padded == axes.end()) return {margins.inner, margins};
  const bool suits_convolution = mode == PadMode::constant && is_zero && *first_padded >= 2;
  return {pad(program, margins.inner, margins.before, margins.after, mode, fill),
          suits_convolution ? std::optional(margins) : std::nullopt};
}

Tensor center_crop_pad(Node& node, Program& /*program*/) {
  Tensor x = node.input(0);
  const Shape extents = node.integers(1);
  const auto listed = node.find<Shape>("axes");
  const Axes axes = listed ? to_axes(*listed, x.rank()) : axis_range(0, x.rank());
  if (extents.size() != axes.size()) fail("the shape {} does not suit the axes {}", extents, axes);
  element_count(extents);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t lack = extents[i] - x.dim(axes[i]);
    x = lack > 0 ? pad_axis(x, axes[i], lack / 2, lack - lack / 2)
                 : x.slice(axes[i], -lack / 2, -lack / 2 + extents[i]);
  }
  return x;
}

}  // namespace

Operators slicing_operators() {
  return {
      {"CenterCropPad", center_crop_pad},
      {"Concat", concatenate},
      {"Gather", take},
      {"Pad", padding},
      {"Slice", slice},
      {"Split", split},
  };
}

}  // namespace plait::nn::onnx
