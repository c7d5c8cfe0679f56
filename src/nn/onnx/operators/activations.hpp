// Activations that an attribute names, as in a recurrent layer or a fused product.
#pragma once

#include <functional>
#include <string_view>

#include "plait/plait.hpp"

namespace plait::nn::onnx {

using Activation = std::function<Tensor(Program&, const Tensor&)>;

/// Gives the activation's parameter called `name`, such as "alpha", or else `fallback`.
using ReadParameter = std::function<float(std::string_view name, float fallback)>;

/// The case of `name` does not matter. It calls `read` once for each parameter, before it returns.
Activation find_activation(std::string_view name, const ReadParameter& read);

}  // namespace plait::nn::onnx
