#include "base/fail.hpp"
#include "formats/caffe/caffe.hpp"
#include "nn/caffe/network.hpp"
#include "nn/onnx/network.hpp"

namespace plait::nn {

std::unique_ptr<Network> open_network(const std::filesystem::path& file,
                                      const std::optional<std::filesystem::path>& weights) {
  const MappedFile mapped(file);
  if (formats::caffe::is_net(mapped)) {
    return caffe::open(mapped, weights ? std::optional(MappedFile(*weights)) : std::nullopt);
  }
  if (weights) {
    fail("{}: this is not a Caffe net, and an ONNX model holds its own weights; leave out {}", file.string(),
         weights->string());
  }
  return std::make_unique<onnx::Network>(mapped);
}

}  // namespace plait::nn
