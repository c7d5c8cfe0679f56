#pragma once

#include <optional>
#include <vector>

#include "nn/caffe/schedule.hpp"

namespace plait::nn::caffe {

/// Where one layer's blobs come from.
struct Weights {
  std::vector<Array> blobs;
  /// Whether it needs some, and neither the files nor its fillers settle them.
  bool missing = false;
};

/// The Weights of each step: from the layer of its name in `trained`, else from the net's own file, else from
/// a layer that it shares them with.
std::vector<Weights> match_weights(const std::vector<ScheduledLayer>& steps,
                                   const std::optional<std::vector<formats::caffe::Layer>>& trained);

}  // namespace plait::nn::caffe
