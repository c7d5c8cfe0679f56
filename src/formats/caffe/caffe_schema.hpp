// As much of caffe.proto as it takes to read a binary file as if it were text.
#pragma once

#include <string_view>

#include "formats/caffe/prototxt.hpp"
#include "formats/protobuf.hpp"

namespace plait::formats::caffe {

/// Appends the current field of `message` to `block`, whose name says which kind of message it is.
void decode_field(protobuf::Message& message, prototxt::Field& block);

/// The present name of a layer type that an old file gives as an enum, by name or by number; else `type`.
std::string_view modern_type(std::string_view type);

}  // namespace plait::formats::caffe
