// Operators that sample feature maps at positions given as data.
#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "nn/onnx/operators/window.hpp"
#include "ops/regions.hpp"

namespace plait::nn::onnx {
namespace {

enum class Sampling : std::uint8_t { linear, nearest, cubic };
enum class Outside : std::uint8_t { zeros, border, reflection };

/// Interpolates maps [batch, channels, spatial...], as a weighted sum of gathers of whole pixels.
class Sampler {
 public:
  Sampler(Graph& graph, Program& program, const Tensor& maps, Sampling mode, Outside outside,
          bool align_corners = false)
      : program_(program),
        extents_(splice(maps.shape(), 0, 2, {})),
        pixels_(pad_axis(as_rows(move_axis(maps, 1, -1), maps.rank() - 1), 0, 0, 1)),
        images_(mul(program, graph.arange(maps.dim(0)), element_count(extents_))),
        mode_(mode),
        outside_(outside),
        align_corners_(align_corners) {
    if (element_count(extents_) == 0) fail("the input {} has no pixels to sample", maps.shape());
  }

  /// `coordinates` has a tensor [batch, points...] for each spatial axis. Returns [batch, points...,
  /// channels].
  Tensor at(const std::vector<Tensor>& coordinates) {
    std::vector<Tap> taps = {{on_axis(images_, 0, coordinates[0].rank()), std::nullopt}};
    for (int axis = 0; axis < std::ssize(extents_); ++axis) {
      std::vector<Tap> crossed;
      for (const auto& [row, weight] : taps_along(axis, coordinates[axis])) {
        for (const Tap& tap : taps)
          crossed.push_back({add(program_, tap.row, row),
                             tap.weight ? mul(program_, *tap.weight, weight.value()) : weight});
      }
      taps = std::move(crossed);
    }
    std::optional<Tensor> sum;
    for (const auto& [row, weight] : taps) {
      Tensor term = gather(program_, pixels_, minimum(program_, row, zero_row()));
      if (weight)
        term = mul(program_, term, weight->reshape(splice(term.shape(), row.rank(), term.rank(), {1})));
      sum = sum ? add(program_, *sum, term) : term;
    }
    return sum.value();
  }

 private:
  struct Tap {
    Tensor row;
    std::optional<Tensor> weight;
  };

  std::int64_t zero_row() const { return pixels_.dim(0) - 1; }

  /// Folds whole-numbered positions into [0, extent).
  Tensor reflect(const Tensor& position, double extent) {
    const double shift = align_corners_ ? 0 : 0.5;
    const double period = 2 * (extent - 1 + 2 * shift);
    const Tensor phase = rem(program_, abs(program_, add(program_, position, shift)), period);
    return sub(program_, minimum(program_, phase, sub(program_, period, phase)), shift);
  }

  /// What a whole-numbered position adds to the row. One that is to read zero adds enough to reach that row.
  Tensor offset(int axis, const Tensor& position) {
    const std::int64_t extent = extents_[axis];
    const Tensor folded =
        outside_ == Outside::reflection ? reflect(position, static_cast<double>(extent)) : position;
    const Tensor whole = cast(program_, folded, DType::int64);
    const Tensor inside = clamp(program_, whole, 0, extent - 1);
    const Tensor rows = mul(program_, inside, element_count(splice(extents_, 0, axis + 1, {})));
    return outside_ == Outside::zeros ? where(program_, equal(program_, whole, inside), rows, zero_row())
                                      : rows;
  }

  /// Keys' weight, with a slope of -3/4, for a distance of up to 1 if `is_near`, and from 1 to 2 otherwise.
  Tensor cubic(const Tensor& distance, bool is_near) {
    const auto terms = is_near ? std::array{1.25, -2.25, 0.0, 1.0} : std::array{-0.75, 3.75, -6.0, 3.0};
    Tensor sum = add(program_, mul(program_, distance, terms[0]), terms[1]);
    for (const double term : std::span(terms).subspan(2))
      sum = add(program_, mul(program_, sum, distance), term);
    return sum;
  }

  std::vector<Tap> taps_along(int axis, const Tensor& coordinate) {
    if (mode_ == Sampling::nearest) return {{offset(axis, round(program_, coordinate)), std::nullopt}};
    const Tensor low = floor(program_, coordinate);
    const Tensor fraction = sub(program_, coordinate, low);
    const int reach = mode_ == Sampling::linear ? 1 : 2;
    std::vector<Tap> taps;
    for (int tap = 1 - reach; tap <= reach; ++tap) {
      const Tensor distance = tap > 0 ? sub(program_, tap, fraction) : sub(program_, fraction, tap);
      taps.push_back({offset(axis, add(program_, low, tap)),
                      reach == 1 ? sub(program_, 1, distance) : cubic(distance, tap == 0 || tap == 1)});
    }
    return taps;
  }

  Program& program_;
  Shape extents_;
  Tensor pixels_;  // a row for each pixel, and a last one of zeros
  Tensor images_;  // the first row of each image
  Sampling mode_;
  Outside outside_;
  bool align_corners_;
};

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
  const auto mode = node.opset() < 20 ? node.choice<Sampling>("mode", {"bilinear", "nearest", "bicubic"})
                                      : node.choice<Sampling>("mode", {"linear", "nearest", "cubic"});
  const auto outside = node.choice<Outside>("padding_mode", {"zeros", "border", "reflection"});
  const bool align_corners = node.flag("align_corners");
  std::vector<Tensor> coordinates;
  for (int axis = 0; axis < axes; ++axis) {
    const Tensor from_edge = add(program, move_axis(grid, -1, 0)[axes - 1 - axis], 1);  // x comes first
    const std::int64_t extent = x.dim(2 + axis);
    const Tensor twice = align_corners ? mul(program, from_edge, extent - 1)
                                       : sub(program, mul(program, from_edge, extent), 1);
    coordinates.push_back(mul(program, twice, 0.5));
  }
  const Tensor samples = Sampler(node.graph(), program, x, mode, outside, align_corners).at(coordinates);
  return as_type(program, move_axis(samples, -1, 1), node.input(0).dtype());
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
  Tensor patches = move_axis(
      Sampler(node.graph(), program, maps, Sampling::linear, Outside::zeros).at(coordinates), -1, 1);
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
      {"AffineGrid", affine_grid},
      {"DeformConv", deformable_convolution},
      {"GridSample", grid_sample},
      {"RoiAlign", region_align},
  };
}

}  // namespace plait::nn::onnx
