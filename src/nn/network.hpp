#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "plait/nn.hpp"

namespace plait::nn {

/// A model's files, checked as far as they can be without the shapes of its inputs.
class Network {
 public:
  Network() = default;
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;
  virtual ~Network() = default;

  virtual const std::vector<Port>& inputs() const = 0;
  virtual const std::vector<Port>& outputs() const = 0;

  /// Appends the network to `program`. `inputs` must match the declared ones.
  virtual NamedTensors lower(Graph& graph, Program& program, const NamedTensors& inputs) const = 0;

  /// Whether `lower` refuses for want of weights.
  virtual bool lacks_weights() const { return false; }
  /// A network that makes them up, or null if none are lacking.
  virtual std::unique_ptr<Network> with_random_weights() const { return nullptr; }
};

/// Picks the importer by the content of `file`, and then by its extension.
std::unique_ptr<Network> open_network(const std::filesystem::path& file,
                                      const std::optional<std::filesystem::path>& weights);

}  // namespace plait::nn
