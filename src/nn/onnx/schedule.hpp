#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "formats/onnx/onnx.hpp"

namespace plait::nn::onnx {

struct ScheduledGraph;
struct Operator;

/// The number of a named value. No two in a model share one, whichever graphs they are in.
using Slot = std::size_t;

/// A node with its operator found and its names resolved to Slots: one step of a schedule.
struct ScheduledNode {
  const formats::onnx::Node* node = nullptr;
  const Operator* op = nullptr;  ///< Null if it is not supported.
  // A Slot is empty for an input or output that is left out, and for an output that nothing reads.
  std::vector<std::optional<Slot>> inputs;
  std::vector<std::optional<Slot>> outputs;
  /// The inputs, and what its graphs take from outside themselves.
  std::vector<Slot> reads;
  /// The outputs that are read.
  std::vector<Slot> writes;
  /// The graphs among its attributes.
  std::vector<ScheduledGraph> subgraphs;
  /// Whether it, or a step within it, draws random numbers.
  bool is_random = false;
  /// Whether it reads strings, which are int64 to its operator.
  bool reads_text = false;

  /// What its operator has made of its attributes. See Node::once.
  struct Memo {
    std::shared_ptr<const void> value;
    std::vector<bool> attribute_was_read;
  };
  mutable std::shared_ptr<const Memo> memo;

  /// The graph in `attribute`. Refuses a name that is not that of a graph.
  const ScheduledGraph& subgraph(std::string_view attribute) const;
  /// Refuses `count` results if a later output is read.
  void check_results(std::size_t count) const;
};

/// The nodes that a graph's outputs need, each after those that it reads, and otherwise in file order.
struct ScheduledGraph {
  template <class Definition>
  struct Named {
    const Definition* definition;
    Slot slot;
  };

  std::string_view attribute;  ///< The attribute that holds it, in the enclosing node.
  std::vector<Named<formats::onnx::Tensor>> constants;
  /// Inputs that have an initializer are left out, since old files list their weights as inputs.
  std::vector<Named<formats::onnx::ValueInfo>> inputs;
  std::vector<ScheduledNode> steps;
  std::vector<Named<formats::onnx::ValueInfo>> outputs;

  void check_arguments(std::size_t count) const;
  /// The shape that input `index`, a loop's counter or condition, is declared with: [] or [1].
  Shape scalar_shape(std::size_t index) const;
};

/// A model's graphs, with names resolved to Slots. It points into them.
struct Schedule {
  /// Refuses cycles, and names that are undefined or defined twice.
  explicit Schedule(const formats::onnx::Graph& graph);

  int opset = 0;  ///< The version of the standard operators.
  /// For each Slot, whether it depends only on initializers.
  std::vector<bool> is_constant;
  ScheduledGraph main;

  bool has_constant_results(const ScheduledNode& step) const;
};

/// The operator's name, after its domain unless that is the standard one.
std::string operator_of(const formats::onnx::Node& node);

}  // namespace plait::nn::onnx
