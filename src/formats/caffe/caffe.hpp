// Caffe's files, text or binary, as plain structs. What the layers mean is left to the importer.
#pragma once

#include <string>
#include <vector>

#include "base/mapped_file.hpp"
#include "formats/caffe/prototxt.hpp"
#include "plait/array.hpp"

namespace plait::formats::caffe {

struct Layer {
  std::string name;
  std::string type;  ///< As new files spell it: "InnerProduct", not INNER_PRODUCT.
  /// The blobs are float32. They may lie in the mapped file, read-only and unaligned.
  std::vector<Array> blobs;
  /// All the layer's fields but the blobs. An unknown field of a binary file is named by its number.
  prototxt::Field block;
};

/// Names a layer in a message, as in: layer "conv1" (Convolution, line 7).
std::string describe(const Layer& layer);

struct Net {
  std::vector<Layer> layers;  ///< From both `layer` and the older `layers`, in file order.
  prototxt::Field block;      ///< All the other fields.
};

/// Whether the file's content, or failing that its extension, is that of a prototxt or a caffemodel.
bool is_net(const MappedFile& file);

/// Reads a prototxt or a caffemodel, without touching the latter's weights.
Net read_net(const MappedFile& file);

/// The layers of a caffemodel that have blobs, with only their names and blobs filled in.
std::vector<Layer> read_weights(const MappedFile& file);

}  // namespace plait::formats::caffe
