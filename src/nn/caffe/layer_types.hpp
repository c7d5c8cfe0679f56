// To add a type of layer, add a row to its family's table, and its name to docs/caffe.md. For a caffemodel to
// be read without its prototxt, add the fields to formats/caffe/caffe_schema.cpp too.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "nn/caffe/layer.hpp"
#include "nn/network.hpp"

namespace plait::nn::caffe {

struct Tops {
  // NOLINTBEGIN(google-explicit-constructor): a layer returns whichever suits it
  Tops(Tensor tensor) : tensors{std::move(tensor)} {}
  Tops(std::vector<Tensor> all) : tensors(std::move(all)) {}
  Tops(Obstacle reason) : obstacle(std::move(reason)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<Tensor> tensors;
  std::optional<Obstacle> obstacle;
};

using Lowering = std::function<Tops(Layer& layer, Program& program)>;

/// Whether a layer has blobs.
enum class Learns : std::uint8_t {
  never,
  always,
  unless_given,  ///< A second bottom takes the place of the first blob.
};

struct LayerType {
  std::string_view name;
  std::string_view block;  ///< The field that holds its parameters, if it has any.
  Lowering lower;          ///< Null if its tops are the network's inputs.
  Learns learns = Learns::never;
};

using LayerTypes = std::vector<LayerType>;

// These layers are BVLC Caffe's.
LayerTypes activation_layers();
LayerTypes arithmetic_layers();
LayerTypes convolution_layers();
LayerTypes normalization_layers();
LayerTypes pooling_layers();
LayerTypes recurrent_layers();
LayerTypes reshaping_layers();
LayerTypes source_layers();

// These come from its forks.
LayerTypes fork_layers();
LayerTypes ssd_layers();

/// Null if the type is not supported.
const LayerType* find_layer_type(std::string_view name);

/// In BVLC Caffe a layer takes no notice of the parameters of other types, which edited nets often have.
void ignore_other_types(const LayerType& type, const Fields& layer);

/// A Convolution whose `group` is by default `groups`.
std::vector<Tensor> convolution(Layer& layer, Program& program, std::int64_t groups);

/// max(x, 0) + slope * min(x, 0).
Tensor rectify(Program& program, const Tensor& x, float slope);

}  // namespace plait::nn::caffe
