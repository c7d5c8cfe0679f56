// TensorProto, for the reader of models.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "formats/onnx/onnx.hpp"
#include "formats/onnx/onnx_files.hpp"
#include "formats/protobuf.hpp"

namespace plait::formats::onnx {

/// The element type with this TensorProto.DataType code, if Plait has it.
std::optional<DType> find_element_type(std::int64_t code);

/// ONNX's name for the code, such as "bfloat16".
std::string element_type_name(std::int64_t code);

/// `message` must lie in `files.model()`.
Tensor parse_tensor(protobuf::Message message, Files& files, bool may_widen = false);

}  // namespace plait::formats::onnx
