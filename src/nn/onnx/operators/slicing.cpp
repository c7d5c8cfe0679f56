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

Tensor slice_axis(Program& program, const Tensor& x, int axis, const Extent& start, const Extent& end,
                  std::int64_t step) {
  if (step == 0) fail("a step cannot be 0");
  const Extent extent = extent_of(x, axis);
  if (extent == 0) return x;
  const auto place = [&](const Extent& given, const Extent& low, const Extent& high) {
    // Exporters write the ends of int64, whose sums would overflow.
    const Extent position = given.is_fixed()
                                ? std::clamp(given.constant(), -2 * limits::kElements, 2 * limits::kElements)
                                : given;
    return least(greatest(graph::expect_at_most(0, position) ? position : position + extent, low), high);
  };
  const std::int64_t stride = std::abs(std::clamp(step, -limits::kElements, limits::kElements));
  const Extent first = place(start, 0, step > 0 ? extent : extent - 1);
  const Extent span = step > 0 ? place(end, 0, extent) - first : first - place(end, -1, extent - 1);
  return graph::slice(program, x, axis, first, greatest(floor_quotient(span + stride - 1, stride), 0),
                      step > 0 ? stride : -stride);
}

Tensor slice(Node& node, Program& program) {
  Tensor x = node.input(0);
  const Extents starts = node.get_extents("starts", 10, 1);
  const Extents ends = node.get_extents("ends", 10, 2);
  const Axes leading = axis_range(0, static_cast<int>(starts.size()));
  const Axes axes =
      to_axes(node.find_list("axes", 10, 3).value_or(Shape(leading.begin(), leading.end())), x.rank());
  const Shape steps = node.find_list("steps", 10, 4).value_or(Shape(starts.size(), 1));
  if (starts.size() != axes.size() || ends.size() != axes.size() || steps.size() != axes.size()) {
    fail("starts {}, ends {}, axes {} and steps {} must have one length", to_string(starts), to_string(ends),
         axes, steps);
  }
  for (std::size_t i = 0; i < axes.size(); ++i)
    x = slice_axis(program, x, axes[i], starts[i], ends[i], steps[i]);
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
  if (const Extent length = extent_of(x, axis);
      !length.is_fixed() && (index < 0 || is_at_most(length, index) != false))
    return gather(program, x, indices, axis);
  const std::int64_t position = index < 0 ? index + x.dim(axis) : index;
  if (position < 0 || position >= x.dim(axis)) {
    fail("index {} is out of range for axis {} of {}", index, axis, x.shape());
  }
  return x.slice(axis, position, position + 1).reshape(splice(x.shape(), axis, axis + 1, indices.shape()));
}

struct Margins {
  Tensor inner;
  Extents before;
  Extents after;
};

/// The input, cropped where the pads are negative, and what is left to add round each axis.
Margins read_margins(Node& node, Program& program) {
  Tensor x = node.input(0);
  const Extents pads = node.get_extents("pads", 11, 1);
  const Axes axes = node.has_input(3) ? to_axes(node.integers(3), x.rank()) : axis_range(0, x.rank());
  const auto is_sane = [](const Extent& pad) {
    return std::max(-pad.range().low, pad.range().high) <= limits::kElements;
  };
  if (pads.size() != 2 * axes.size() || !std::ranges::all_of(pads, is_sane)) {
    fail("pads must be {} numbers, each at most {} in size, not {}", 2 * axes.size(), limits::kElements,
         to_string(pads));
  }
  Extents before(x.rank());
  Extents after(x.rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    before[axis] = greatest(pads[i], 0);
    after[axis] = greatest(pads[axes.size() + i], 0);
    const Extent first = before[axis] - pads[i];
    const Extent count = extent_of(x, axis) - first - (after[axis] - pads[axes.size() + i]);
    if (!graph::expect_at_most(0, count))
      fail("the pads {} crop more than all of axis {} of {}", to_string(pads), axis, x.shape());
    x = graph::slice(program, x, axis, first, count);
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
  const auto [inner, before, after] = read_margins(node, program);
  const auto [fill, is_zero] = read_fill(node);

  GraphValue::Padding zeros{inner, {}, {}};
  bool suits_convolution = mode == PadMode::constant && is_zero;
  bool is_padded = false;
  for (int axis = 0; axis < inner.rank(); ++axis) {
    const bool has_margin = before[axis] != 0 || after[axis] != 0;
    is_padded = is_padded || has_margin;
    suits_convolution =
        suits_convolution && before[axis].is_fixed() && after[axis].is_fixed() && (axis >= 2 || !has_margin);
    zeros.before.push_back(before[axis].constant());
    zeros.after.push_back(after[axis].constant());
  }
  if (!is_padded) return {inner, zeros};
  return {graph::pad(program, inner, before, after, mode, fill),
          suits_convolution ? std::optional(zeros) : std::nullopt};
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
      {"CenterCropPad", center_crop_pad, kFixed, {1}},
      {"Concat", concatenate, kOpen},
      {"Gather", take, kOpen},
      {"Pad", padding, kOpen, {1, 3}},
      {"Slice", slice, kOpen, {1, 2, 3, 4}},
      {"Split", split, kOpen, {1}},
  };
}

}  // namespace plait::nn::onnx
