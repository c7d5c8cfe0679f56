// Layers that only rearrange their bottoms.
#include <utility>

#include "graph/budget.hpp"
#include "nn/caffe/layer_types.hpp"
#include "nn/network.hpp"

namespace plait::nn::caffe {
namespace {

/// Old files call the axis `old_name`.
int axis_or(Layer& layer, std::string_view old_name) {
  if (layer.params().has("axis") && layer.params().has(old_name))
    fail("give axis or {}, but not both", old_name);
  return layer.axis(read_count(layer.params(), old_name, 1, 0));
}

Tensor concatenate(Layer& layer, Program& /*program*/) {
  return concat(layer.bottoms(), axis_or(layer, "concat_dim"));
}

std::vector<Tensor> slice(Layer& layer, Program& /*program*/) {
  const Tensor& x = layer.bottom();
  const int axis = axis_or(layer, "slice_dim");
  const auto parts = static_cast<std::int64_t>(layer.top_count());
  Shape ends = layer.params().list<std::int64_t>("slice_point");
  if (ends.empty()) {
    if (parts == 0 || x.dim(axis) % parts != 0) {
      fail("axis {} of {} does not divide into {} tops; give slice_points", axis, x.shape(), parts);
    }
    for (std::int64_t i = 1; i < parts; ++i) ends.push_back(i * (x.dim(axis) / parts));
  }
  ends.push_back(x.dim(axis));
  std::vector<Tensor> tops;
  for (std::int64_t begin = 0; const std::int64_t end : ends) {
    if (end < begin || end > x.dim(axis)) {
      fail("slice_points must rise, and lie within axis {} of {}, but one is {}", axis, x.shape(), end);
    }
    tops.push_back(x.slice(axis, std::exchange(begin, end), end));
  }
  return tops;
}

Tensor crop(Layer& layer, Program& /*program*/) {
  Tensor x = layer.bottom();
  const Tensor& reference = layer.bottom(1);
  expect_rank("the second bottom", reference, x.rank());
  const int first = layer.axis(2);
  Shape offsets = layer.params().list<std::int64_t>("offset");
  const bool is_of_pixels = x.rank() == 4 && first == 2;
  if (offsets.empty() && is_of_pixels && layer.grid().has_margin())
    offsets = layer.grid().offsets_of(layer.grid(1));
  if (offsets.size() < 2) offsets = Shape(x.rank() - first, offsets.empty() ? 0 : offsets[0]);
  if (std::ssize(offsets) != x.rank() - first) {
    fail("give one offset, or one for each of the {} axes from axis {}", x.rank() - first, first);
  }
  for (int axis = first; const std::int64_t offset : offsets) {
    if (offset < 0 || offset > x.dim(axis) - reference.dim(axis)) {
      fail("along axis {}, {} at an offset of {} does not lie within {}", axis, reference.shape(), offset,
           layer.bottom().shape());
    }
    x = x.slice(axis, offset, offset + reference.dim(axis));
    ++axis;
  }
  if (is_of_pixels) layer.grid().crop(offsets);
  return x;
}

Tensor flatten(Layer& layer, Program& /*program*/) {
  const Tensor& x = layer.bottom();
  const int first = layer.axis(1);
  const int last = normalize_axis(layer.params().integer("end_axis", -1), x.rank()) + 1;
  if (last < first) fail("end_axis comes before axis");
  return x.reshape(splice(x.shape(), first, last, {count(x, first, last)}));
}

/// The new extents replace `num_axes` axes from `axis`, for which -1 is after the last.
/// An extent of 0 keeps the extent that the bottom has.
Tensor reshape(Layer& layer, Program& /*program*/) {
  const Tensor& x = layer.bottom();
  const int first = normalize_axis(layer.params().integer("axis", 0), x.rank() + 1);
  const std::int64_t replaced = layer.params().integer("num_axes", -1);
  if (replaced < -1 || replaced > x.rank() - first) {
    fail("num_axes, {}, does not fit the bottom {} from axis {}", replaced, x.shape(), first);
  }
  Shape extents = read_shape(layer.params().block("shape"));
  for (int i = 0; i < std::ssize(extents); ++i) {
    if (extents[i] == 0) extents[i] = x.dim(first + i);
  }
  return x.reshape(
      splice(x.shape(), first, replaced < 0 ? x.rank() : first + static_cast<int>(replaced), extents));
}

Tensor tile(Layer& layer, Program& /*program*/) {
  const Shape& shape = layer.bottom().shape();
  const int axis = layer.axis(1);
  const std::int64_t tiles = read_count(layer.params(), "tiles");
  return layer.bottom()
      .reshape(splice(shape, axis, axis, {1}))
      .broadcast_to(splice(shape, axis, axis, {tiles}))
      .reshape(splice(shape, axis, axis + 1, {element_count({tiles, shape[axis]})}));
}

/// The images of each bottom for which the last bottom is not zero.
Tops filter(Layer& layer, Program& program) {
  const std::vector<Tensor>& bottoms = layer.bottoms();
  const Tensor& selector = bottoms.back();
  for (const Tensor& x : bottoms) {
    if (x.rank() == 0 || x.dim(0) != selector.size()) {
      fail("the last bottom, {}, must hold one number for each image of {}", selector.shape(), x.shape());
    }
  }
  const std::optional<Array> choices = graph::work_out(selector);
  if (!choices) {
    return Obstacle{"the selector of a Filter must be known when the graph is built",
                    graph::inputs_behind(selector), true};
  }
  Shape kept;
  for (std::int64_t i = 0; i < choices->size(); ++i) {
    if (choices->values<float>()[i] != 0) kept.push_back(i);
  }
  const Tensor indices = layer.graph().constant(Array::from({std::ssize(kept)}, kept));
  std::vector<Tensor> tops(bottoms.begin(), bottoms.end() - 1);
  for (Tensor& top : tops) top = gather(program, top, indices);
  return tops;
}

std::vector<Tensor> split(Layer& layer, Program& /*program*/) { return {layer.top_count(), layer.bottom()}; }

std::vector<Tensor> silence(Layer& layer, Program& /*program*/) {
  layer.bottoms();
  return {};
}

}  // namespace

LayerTypes reshaping_layers() {
  return {
      {"Concat", "concat_param", concatenate},
      {"Crop", "crop_param", crop},
      {"Filter", "", filter},
      {"Flatten", "flatten_param", flatten},
      {"Reshape", "reshape_param", reshape},
      {"Silence", "", silence},
      {"Slice", "slice_param", slice},
      {"Split", "", split},
      {"Tile", "tile_param", tile},
  };
}

}  // namespace plait::nn::caffe
