// The three ways in which a net declares its inputs.
#pragma once

#include "nn/caffe/schedule.hpp"

namespace plait::nn::caffe {

/// A float32 port that also takes other extents. Those of `shape` that are not positive are left open.
Port resizable_port(const std::string& name, const std::optional<Shape>& shape);

/// Reads the inputs from the net's `input`, with `input_dim` or `input_shape`.
std::vector<Port> read_net_inputs(const Fields& net);

/// Reads the inputs from an Input or a MemoryData layer, which is one of `steps`.
std::vector<Port> read_layer_inputs(const ScheduledLayer& step, const std::vector<ScheduledLayer>& steps);

}  // namespace plait::nn::caffe
