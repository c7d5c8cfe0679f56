#pragma once

#include <string>
#include <vector>

#include "plait/plait.hpp"

namespace plait::nn::onnx {

/// NumPy's `einsum`, as matrix products of the operands from left to right.
Tensor einsum(Program& program, std::string equation, const std::vector<Tensor>& operands);

}  // namespace plait::nn::onnx
