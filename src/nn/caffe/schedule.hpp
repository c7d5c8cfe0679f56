#pragma once

#include <string>
#include <vector>

#include "formats/caffe/caffe.hpp"
#include "nn/caffe/layer_types.hpp"
#include "plait/nn.hpp"

namespace plait::nn::caffe {

struct ScheduledLayer {
  const formats::caffe::Layer* layer;
  const LayerType* type;
  std::vector<std::string> bottoms;
  std::vector<std::string> tops;
};

/// The layers that a net has in the TEST phase, with their wiring checked. The net must outlive it.
struct Schedule {
  explicit Schedule(const formats::caffe::Net& net);

  std::vector<Port> inputs;
  std::vector<ScheduledLayer> steps;  ///< In file order, without the layers that only declare inputs.
  std::vector<std::string> outputs;   ///< The tops that no later layer reads, in file order.
};

/// The fields of a layer, with all accounted for but the block of its own type.
Fields open_fields(const ScheduledLayer& step);

}  // namespace plait::nn::caffe
