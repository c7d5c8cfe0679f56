#include "base/fail.hpp"
#include "nn/onnx/network.hpp"

namespace plait::nn {

std::unique_ptr<Network> open_network(const std::filesystem::path& file,
                                      const std::optional<std::filesystem::path>& weights) {
  if (weights)
    fail("{}: an ONNX model holds its own weights; leave out {}", file.string(), weights->string());
  return std::make_unique<onnx::Network>(MappedFile(file));
}

}  // namespace plait::nn
