#pragma once

#include <memory>
#include <optional>

#include "base/mapped_file.hpp"
#include "nn/network.hpp"

namespace plait::nn::caffe {

/// Reads a prototxt or a caffemodel, and gives its layers the weights of the layers of the same names in
/// `weights`.
std::unique_ptr<nn::Network> open(const MappedFile& file, const std::optional<MappedFile>& weights);

}  // namespace plait::nn::caffe
