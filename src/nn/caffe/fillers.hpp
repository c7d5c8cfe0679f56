// Values for blobs that no file holds.
#pragma once

#include "nn/caffe/layer.hpp"

namespace plait::nn::caffe {

/// Caffe's `constant` or `bilinear` filler. Refuses the others, which are random.
Tensor fill(Graph& graph, const Shape& shape, const Fields& filler);

/// Values that keep a network's activations of ordinary size, for timing it.
Array random_blob(const Shape& shape);

}  // namespace plait::nn::caffe
