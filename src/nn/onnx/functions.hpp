#pragma once

#include "formats/onnx/onnx.hpp"

namespace plait::nn::onnx {

/// Replaces each call of one of the model's own functions with the function's nodes, under fresh names.
void inline_functions(formats::onnx::Model& model);

}  // namespace plait::nn::onnx
