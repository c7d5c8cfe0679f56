#include "base/fail.hpp"
#include "formats/caffe/caffe.hpp"
#include "nn/caffe/network.hpp"
#include "nn/onnx/network.hpp"

namespace plait::nn {

std::unique_ptr<Network> open_network(const MappedFile& file,
                                      const std::optional<std::filesystem::path>& weights) {
  if (formats::caffe::is_net(file)) {
    return caffe::open(file, weights ? std::optional(MappedFile(*weights)) : std::nullopt);
  }
  if (weights) {
    fail("{}: this is not a Caffe net, and an ONNX model holds its own weights; leave out {}",
         file.path().string(), weights->string());
  }
  return std::make_unique<onnx::Network>(file.path().string(), formats::onnx::read_model(file));
}

}  // namespace plait::nn
