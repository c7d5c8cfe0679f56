// Caffe's BlobProto, in its two encodings.
#pragma once

#include "base/mapped_file.hpp"
#include "formats/caffe/prototxt.hpp"
#include "formats/protobuf.hpp"

namespace plait::formats::caffe {

/// The float32 values of a blob in a prototxt.
Array read_blob(const prototxt::Field& block);

/// The float32 values of a blob in `file`, where they stay if they are stored as such.
Array read_blob(protobuf::Message message, const MappedFile& file);

}  // namespace plait::formats::caffe
