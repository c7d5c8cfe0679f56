// Operators that rearrange or repeat all of a tensor. They are views.
#include <algorithm>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

GraphValue identity(Node& node, Program& /*program*/) { return node.value(0); }

Tensor reshape(Node& node, Program& /*program*/) {
  const Tensor x = node.input(0);
  Extents extents = node.extents(1);
  const bool zero_copies_extent = !node.flag("allowzero");
  for (int axis = 0; axis < std::ssize(extents); ++axis) {
    if (!zero_copies_extent || (axis < x.rank() && extents[axis] == extent_of(x, axis))) continue;
    const std::optional<bool> is_zero = are_equal(extents[axis], 0);
    if (is_zero == true) extents[axis] = extent_of(x, axis);
    // With no -1 to take up the difference, a length of 0 that is copied over is either the same or an error.
    if (!is_zero && axis < x.rank() && std::ranges::count(extents, graph::Extent(-1)) > 0)
      give_up(extents[axis], "an extent of 0 would stand for the input's");
  }
  return graph::reshape(x, extents);
}

Tensor flatten(Node& node, Program& /*program*/) {
  const Tensor x = node.input(0);
  const std::int64_t axis = node.integer("axis", 1);
  return as_rows(x, axis == x.rank() ? x.rank() : normalize_axis(axis, x.rank()));
}

Tensor squeeze(Node& node, Program& /*program*/) {
  const Tensor x = node.input(0);
  const std::optional<Shape> listed = node.find_list("axes", 13, 1);
  const Axes axes = to_axes(listed.value_or(Shape()), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool may_go = !listed || std::ranges::count(axes, axis) > 0;
    const Extent extent = extent_of(x, axis);
    if (may_go && are_equal(extent, 1) != false) expect_fixed(extent, "an axis must go if its extent is 1");
    const bool goes = may_go && (listed || x.dim(axis) == 1);
    if (goes && x.dim(axis) != 1) fail("cannot squeeze axis {} of {}: its extent is not 1", axis, x.shape());
    if (!goes) shape.push_back(x.dim(axis));
  }
  return x.reshape(shape);
}

Tensor unsqueeze(Node& node, Program& /*program*/) {
  const Tensor x = node.input(0);
  const Shape listed = node.get_list("axes", 13, 1);
  Axes axes = to_axes(listed, x.rank() + listed.size());
  std::ranges::sort(axes);
  Shape shape = x.shape();
  for (const int axis : axes) shape.insert(shape.begin() + axis, 1);
  return x.reshape(shape);
}

Tensor transpose(Node& node, Program& /*program*/) {
  const Tensor x = node.input(0);
  if (const auto order = node.find<Shape>("perm")) return x.permute(to_axes(*order, x.rank()));
  const Axes axes = axis_range(0, x.rank());
  return x.permute({axes.rbegin(), axes.rend()});
}

Tensor broadcast(Node& node, Program& /*program*/) { return expand(node.input(0), node.extents(1)); }

Tensor tile(Node& node, Program& /*program*/) {
  Tensor x = node.input(0);
  const Extents repeats = node.extents(1);
  if (std::ssize(repeats) != x.rank())
    fail("the repeats {} do not suit the input {}", to_string(repeats), x.shape());
  for (int axis = 0; axis < x.rank(); ++axis) {
    Extents copies(x.rank() + 1, 1);
    copies[axis] = repeats[axis];
    const Tensor repeated = expand(x.reshape(splice(x.shape(), axis, axis, {1})), copies);
    x = repeated.reshape(
        splice(repeated.shape(), axis, axis + 2, {repeated.dim(axis) * repeated.dim(axis + 1)}));
  }
  return x;
}

/// An image, and the side of the squares in which its pixels move.
struct Blocks {
  explicit Blocks(Node& node)
      : x(node.input(0)),
        side(node.get<std::int64_t>("blocksize")),
        is_depth_last(node.choice<int>("mode", {"DCR", "CRD"}) == 0) {
    expect_rank("the input", x, 4);
    if (side < 1 || side > limits::kWindow)
      fail("blocksize must be from 1 to {}, not {}", limits::kWindow, side);
  }

  std::int64_t divide(int axis, std::int64_t divisor) const {
    if (x.dim(axis) % divisor != 0) fail("axis {} of {} is not a multiple of {}", axis, x.shape(), divisor);
    return x.dim(axis) / divisor;
  }

  Tensor x;
  std::int64_t side;
  bool is_depth_last;  ///< Whether the deep image's channels run through row, column and then depth.
};

Tensor depth_to_space(Node& node, Program& /*program*/) {
  const Blocks blocks(node);
  const auto& [x, side, is_depth_last] = blocks;
  const std::int64_t depth = blocks.divide(1, side * side);
  const Tensor pixels =
      is_depth_last ? x.reshape(splice(x.shape(), 1, 2, {side, side, depth})).permute({0, 3, 4, 1, 5, 2})
                    : x.reshape(splice(x.shape(), 1, 2, {depth, side, side})).permute({0, 1, 4, 2, 5, 3});
  return pixels.reshape({x.dim(0), depth, x.dim(2) * side, x.dim(3) * side});
}

Tensor space_to_depth(Node& node, Program& /*program*/) {
  const Blocks blocks(node);
  const auto& [x, side, is_depth_last] = blocks;
  const std::int64_t height = blocks.divide(2, side);
  const std::int64_t width = blocks.divide(3, side);
  const Tensor squares = x.reshape({x.dim(0), x.dim(1), height, side, width, side});
  return squares.permute(is_depth_last ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4})
      .reshape({x.dim(0), side * side * x.dim(1), height, width});
}

}  // namespace

Operators reshaping_operators() {
  return {
      {"DepthToSpace", depth_to_space}, {"Expand", broadcast, kOpen, {1}},
      {"Flatten", flatten, kOpen},      {"Identity", identity, kOpen},
      {"Reshape", reshape, kOpen, {1}}, {"SpaceToDepth", space_to_depth},
      {"Squeeze", squeeze, kOpen, {1}}, {"Tile", tile, kOpen, {1}},
      {"Transpose", transpose, kOpen},  {"Unsqueeze", unsqueeze, kOpen, {1}},
  };
}

}  // namespace plait::nn::onnx
