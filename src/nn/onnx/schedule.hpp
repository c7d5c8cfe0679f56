#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "formats/onnx.hpp"

namespace plait::nn::onnx {

/// The number of a named value.
using Slot = std::size_t;

/// The nodes that a graph's outputs need, each after those that it reads, and otherwise in file order. Names
/// are resolved to Slots. It points into the graph.
struct Schedule {
  /// Refuses cycles, and names that are undefined or defined twice.
  explicit Schedule(const formats::onnx::Graph& graph);

  struct Step {
    const formats::onnx::Node* node;
    // Empty for one that is left out, and for an output that nothing reads.
    std::vector<std::optional<Slot>> inputs;
    std::vector<std::optional<Slot>> outputs;
  };
  template <class Definition>
  struct Named {
    const Definition* definition;
    Slot slot;
  };

  std::size_t slot_count = 0;
  std::vector<Named<formats::onnx::Tensor>> constants;
  /// Without those that have an initializer, as old files list their weights.
  std::vector<Named<formats::onnx::ValueInfo>> inputs;
  std::vector<Step> steps;
  std::vector<Named<formats::onnx::ValueInfo>> outputs;
};

/// The node's name or, as many have none, that of its first output.
const std::string& label_of(const formats::onnx::Node& node);

/// Such as `node "conv1" (Conv)`.
std::string describe(const formats::onnx::Node& node);

}  // namespace plait::nn::onnx
