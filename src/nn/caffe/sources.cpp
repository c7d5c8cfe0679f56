// Layers with no bottom.
#include "nn/caffe/fillers.hpp"
#include "nn/caffe/layer_types.hpp"

namespace plait::nn::caffe {
namespace {

/// A list has one entry for all the tops, or one for each.
template <class T>
T for_top(const Layer& layer, std::size_t top, std::string_view name, const std::vector<T>& list) {
  if (list.size() != 1 && list.size() != layer.top_count()) {
    fail("{} must be given once, or once for each of the {} top(s)", name, layer.top_count());
  }
  return list[top % list.size()];
}

/// The older form has a list for each of four axes.
std::vector<Shape> shapes_by_axis(Layer& layer) {
  std::vector<Shape> shapes(layer.top_count());
  for (const std::string_view axis : {"num", "channels", "height", "width"}) {
    const std::vector<std::int64_t> extents = layer.params().list<std::int64_t>(axis);
    for (std::size_t top = 0; top < shapes.size(); ++top)
      shapes[top].push_back(for_top(layer, top, axis, extents));
  }
  return shapes;
}

std::vector<Tensor> dummy_data(Layer& layer, Program& /*program*/) {
  const Fields& params = layer.params();
  std::vector<Fields> fillers = params.blocks("data_filler");
  if (fillers.empty()) fillers = {params.block("data_filler")};
  const std::vector<Shape> shapes = params.has("num") ? shapes_by_axis(layer) : read_shapes(params, "shape");
  std::vector<Tensor> tops;
  for (std::size_t top = 0; top < layer.top_count(); ++top) {
    const Shape shape = for_top(layer, top, "shape", shapes);
    element_count(shape);
    tops.push_back(fill(layer.graph(), shape, for_top(layer, top, "data_filler", fillers)));
  }
  return tops;
}

Tensor parameter(Layer& layer, Program& /*program*/) {
  return layer.next_blob(read_shape(layer.params().block("shape")));
}

}  // namespace

LayerTypes source_layers() {
  return {
      {"DummyData", "dummy_data_param", dummy_data},
      {"Input", "input_param", nullptr},
      {"MemoryData", "memory_data_param", nullptr},
      {"Parameter", "parameter_param", parameter, Learns::always},
  };
}

}  // namespace plait::nn::caffe
