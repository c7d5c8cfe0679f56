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

std::vector<Tensor> dummy_data(Layer& layer, Program& /*program*/) {
  const Fields& params = layer.params();
  std::vector<Fields> fillers = params.blocks("data_filler");
  if (fillers.empty()) fillers = {params.block("data_filler")};
  std::vector<Tensor> tops;
  for (std::size_t top = 0; top < layer.top_count(); ++top) {
    const auto extent = [&](std::string_view name) {
      return for_top(layer, top, name, params.list<std::int64_t>(name));
    };
    const Shape shape = params.has("num")
                            ? Shape{extent("num"), extent("channels"), extent("height"), extent("width")}
                            : for_top(layer, top, "shape", read_shapes(params, "shape"));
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
