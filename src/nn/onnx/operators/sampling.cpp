// Operators that sample feature maps at positions given as data.
#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "nn/onnx/operators/window.hpp"
#include "ops/vision/regions.hpp"
#include "ops/vision/sample.hpp"

namespace plait::nn::onnx {
namespace {

/// `coordinates` has a tensor [batch, points...] for each spatial axis. Returns [batch, channels, points...].
Tensor sample_at(Program& program, const ops::Sample& op, const Tensor& maps,
                 const std::vector<Tensor>& coordinates) {
  std::vector operands = {maps};
  for (const Tensor& each : coordinates) operands.push_back(as_rows(each, 1));
  return graph::apply(program, std::make_shared<ops::Sample>(op), operands)
      .reshape(splice(coordinates[0].shape(), 1, 1, {maps.dim(1)}));
}

Tensor grid_sample(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const Tensor grid = as_type(program, node.input(1), x.dtype());
  const int axes = x.rank() - 2;
  if (axes < 1 || axes > 3 || grid.rank() != x.rank() || grid.dim(0) != x.dim(0) || grid.dim(-1) != axes) {
    fail(
        "it needs an input [batch, channels] with one to three spatial axes, "
        "and a grid [batch, points..., axes], not {} and {}",
        x.shape(), grid.shape());
  }
  using enum ops::Interpolation;
  const std::size_t mode = node.opset() < 20
                               ? node.choice<std::size_t>("mode", {"bilinear", "nearest", "bicubic"})
                               : node.choice<std::size_t>("mode", {"linear", "nearest", "cubic"});
  const ops::Sample op(std::array{linear, nearest, cubic}.at(mode),
                       node.choice<ops::Sample::Outside>("padding_mode", {"zeros", "border", "reflection"}),
                       node.flag("align_corners") ? ops::Sample::Units::centres : ops::Sample::Units::edges);
  std::vector<Tensor> coordinates(axes);
  for (int axis = 0; axis < axes; ++axis)
    coordinates[axis] = move_axis(grid, -1, 0)[axes - 1 - axis];  // x comes first
  return as_type(program, sample_at(program, op, x, coordinates), node.input(0).dtype());
}

Tensor affine_grid(Node& node, Program& program) {
  const Tensor theta = node.input(0);
  const Shape size = node.integers(1);
  const int axes = static_cast<int>(size.size()) - 2;
  if (axes < 1 || theta.shape() != Shape{size[0], axes, axes + 1})
    fail("theta {} does not suit the size {}", theta.shape(), size);
  const double margin = node.flag("align_corners") ? 0 : 0.5;
  const auto column = [&](int index) {
    return theta.slice(2, index, index + 1).reshape(splice({size[0], axes}, 1, 1, Shape(axes, 1)));
  };
  Tensor grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    check_table(element_count({size[2 + axis]}));
    std::vector<double> line(size[2 + axis]);
    const double span = std::max(static_cast<double>(line.size()) - 1 + 2 * margin, 1.0);
    for (std::size_t i = 0; i < line.size(); ++i) line[i] = 2 * (static_cast<double>(i) + margin) / span - 1;
    const Tensor points = node.constant(to_array(theta.dtype(), {size[2 + axis]}, line));
    grid = add(program, grid, mul(program, column(axes - 1 - axis), on_axis(points, axis, axes + 1)));
  }
  return grid;
}

Tensor deformable_convolution(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const auto read = [&](std::size_t index) { return as_type(program, node.input(index), x.dtype()); };
  const Tensor weights = read(1);
  const Shape kernel = read_kernel(node, weights);
  const ops::Window slides = read_explicit_window(node, x, kernel);
  const Shape pixels = window_counts(slides, splice(x.shape(), 0, 2, {}));
  const std::int64_t taps = element_count(kernel);
  const std::int64_t axes = std::ssize(kernel);
  const std::int64_t sets = node.integer("offset_group", 1);
  if (sets < 1 || x.dim(1) % sets != 0) fail("{} channels do not make {} offset groups", x.dim(1), sets);
  const auto per_tap = [&](std::size_t index, std::int64_t numbers) {
    const Shape shape = splice(pixels, 0, 0, {x.dim(0), element_count({sets, taps, numbers})});
    if (node.input(index).shape() != shape)
      fail("its input {} must have the shape {}, not {}", index, shape, node.input(index).shape());
    return move_axis(read(index).reshape(splice(pixels, 0, 0, {x.dim(0) * sets, taps, numbers})), 2, 0);
  };

  const Tensor offsets = per_tap(2, axes);
  std::vector<Tensor> coordinates;
  for (int axis = 0; axis < axes; ++axis) {
    check_table(taps * pixels[axis]);
    const std::int64_t inner_taps = element_count(splice(kernel, 0, axis + 1, {}));
    Shape regular;
    for (std::int64_t i = 0; i < taps * pixels[axis]; ++i)
      regular.push_back(slides[axis].source(i % pixels[axis], i / pixels[axis] / inner_taps % kernel[axis]));
    Shape shape(1 + axes, 1);
    shape[0] = taps;
    shape[1 + axis] = pixels[axis];
    coordinates.push_back(add(program, offsets[axis], node.constant(to_array(x.dtype(), shape, regular))));
  }
  const Tensor maps = x.reshape(splice(x.shape(), 0, 2, {x.dim(0) * sets, x.dim(1) / sets}));
  const ops::Sample op(ops::Interpolation::linear, ops::Sample::Outside::zeros, ops::Sample::Units::pixels);
  Tensor patches = sample_at(program, op, maps, coordinates);
  if (node.has_input(4)) patches = mul(program, patches, move_axis(per_tap(4, 1), 0, 1));

  // With the taps as channels, what is left is a convolution with a kernel of one pixel.
  const Tensor flat = weights.reshape(splice(Shape(axes, 1), 0, 0, {weights.dim(0), weights.dim(1) * taps}));
  Tensor y = conv(program, patches.reshape(splice(pixels, 0, 0, {x.dim(0), x.dim(1) * taps})), flat, {},
                  node.integer("group", 1));
  if (node.has_input(3)) y = add(program, y, along(y, 1, read(3)));
  return as_type(program, y, node.input(0).dtype());
}

Tensor region_align(Node& node, Program& program) {
  const Tensor x = widen(program, node.input(0));
  const bool is_centred = node.opset() >= 16 && node.choice<int>("coordinate_transformation_mode",
                                                                 {"half_pixel", "output_half_pixel"}) == 0;
  const Tensor scaled =
      mul(program, as_type(program, node.input(1), x.dtype()), node.real("spatial_scale", 1));
  const ops::RegionAlign::Grid grid{
      node.integer("output_height", 1), node.integer("output_width", 1), node.integer("sampling_ratio", 0),
      node.choice<int>("mode", {"avg", "max"}) == 1, is_centred ? -HUGE_VAL : 1};
  const Tensor y = graph::apply(program, std::make_shared<ops::RegionAlign>(grid),
                                {x, is_centred ? sub(program, scaled, 0.5) : scaled, node.input(2)});
  return as_type(program, y, node.input(0).dtype());
}

}  // namespace

Operators sampling_operators() {
  return {
      {"AffineGrid", affine_grid, kFixed, {1}},
      {"DeformConv", deformable_convolution},
      {"GridSample", grid_sample},
      {"RoiAlign", region_align},
  };
}

}  // namespace plait::nn::onnx
