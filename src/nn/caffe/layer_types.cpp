#include "nn/caffe/layer_types.hpp"

#include <map>

namespace plait::nn::caffe {
namespace {

using Table = std::map<std::string_view, LayerType>;

Table table_of(std::initializer_list<LayerTypes> families) {
  Table table;
  for (const LayerTypes& family : families) {
    for (const LayerType& type : family) table.emplace(type.name, type);
  }
  return table;
}

const Table& standard_types() {
  static const Table table =
      table_of({activation_layers(), arithmetic_layers(), convolution_layers(), normalization_layers(),
                pooling_layers(), recurrent_layers(), reshaping_layers(), source_layers()});
  return table;
}

}  // namespace

const LayerType* find_layer_type(std::string_view name) {
  static const Table fork_types = table_of({fork_layers(), ssd_layers()});
  for (const Table* table : {&standard_types(), &fork_types}) {
    if (const auto found = table->find(name); found != table->end()) return &found->second;
  }
  return nullptr;
}

void ignore_other_types(const LayerType& type, const Fields& layer) {
  if (!standard_types().contains(type.name)) return;
  for (const auto& [name, other] : standard_types()) {
    if (other.block != type.block) layer.ignore({other.block});
  }
  layer.ignore({"loss_param"});
  if (type.name != "MemoryData") layer.ignore({"transform_param"});
}

}  // namespace plait::nn::caffe
