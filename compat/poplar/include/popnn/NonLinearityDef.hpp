#pragma once

namespace popnn {

/// GELU is the approximation by tanh. A softmax is along the last dimension, and is always the stable one.
enum class NonLinearityType {
  SIGMOID,
  HARD_SIGMOID,
  RELU,
  TANH,
  GELU,
  GELU_ERF,
  SWISH,
  SOFTMAX,
  SOFTMAX_STABLE,
  SOFTMAX_SCALED
};

}  // namespace popnn
