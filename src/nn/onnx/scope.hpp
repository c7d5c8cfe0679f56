#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "nn/network.hpp"
#include "nn/onnx/schedule.hpp"
#include "plait/plait.hpp"

namespace plait::nn::onnx {

/// Inputs that decide a shape become part of a plan's key only if the shape takes at most this much work.
inline constexpr double kSimpleWork = 1 << 10;

/// What a name in the graph stands for.
struct GraphValue {
  /// Margins round each axis of `inner`.
  struct Padding {
    Tensor inner;
    Shape before;
    Shape after;
  };

  Tensor tensor;
  /// This is set if the tensor is another with zeros round its spatial axes, which a convolution can supply
  /// itself.
  std::optional<Padding> zero_padding{};
  /// A sequence has this set instead of the tensor.
  std::optional<std::vector<Tensor>> sequence{};
  /// The dividend and the divisor, if the tensor is their quotient.
  std::optional<std::pair<Tensor, Tensor>> fraction{};
  /// The bits that each element needs, if it is a byte.
  int bits = 8;

  static GraphValue list(std::vector<Tensor> items) { return {{}, {}, std::move(items)}; }
  std::vector<Tensor> tensors() const { return sequence.value_or(std::vector{tensor}); }
};

/// An initializer. One of bfloat16 is float32, which is widened where it is read.
GraphValue initial_value(Graph& graph, const formats::onnx::Tensor& stored);

/// A node's outputs, from the first. A model that reads a later one is refused.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor): an operator returns whichever suits it
  Results(Tensor tensor) : values{{std::move(tensor)}} {}
  Results(GraphValue value) : values{std::move(value)} {}
  Results(std::vector<GraphValue> all) : values(std::move(all)) {}
  Results(const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) values.push_back({tensor});
  }
  Results(Obstacle reason) : obstacle(std::move(reason)) {}
  // NOLINTEND(google-explicit-constructor)

  std::vector<GraphValue> values;
  std::optional<Obstacle> obstacle;  ///< If this is set, the node cannot be part of the plan.
};

/// A Graph that is being built from steps, with the values that their Slots have in it.
class Scope {
 public:
  enum class Purpose : std::uint8_t {
    whole,    ///< A plan that must hold all the steps. Only this may have lengths.
    part,     ///< A plan that may leave some to the host.
    one_run,  ///< The Graph is evaluated once and thrown away, rather than compiled.
  };

  /// The purpose `whole` needs a `guess`.
  Scope(Graph graph, int opset, Purpose purpose, Guess* guess = nullptr)
      : graph_(std::move(graph)), opset_(opset), purpose_(purpose), guess_(guess) {}

  Graph& graph() { return graph_; }
  int opset() const { return opset_; }
  Purpose purpose() const { return purpose_; }
  Guess& guess() { return *guess_; }

  /// `graph::nonzero`, made once for each tensor: exporters repeat it, and the lengths must be seen to be
  /// equal.
  Tensor nonzero(Program& program, const Tensor& x);

  /// How many times the present step is lowered: once for each item of the SequenceMaps round it.
  std::int64_t& copies() { return copies_; }

  bool has(Slot slot) const { return values_.contains(slot); }
  GraphValue& operator[](Slot slot) { return values_[slot]; }

  /// Gives values to the constants and inputs of `subgraph`.
  void enter(const ScheduledGraph& subgraph, const std::vector<GraphValue>& arguments);

  /// Appends `step`, whose reads must have values, and gives its outputs theirs, unless there is an Obstacle.
  [[nodiscard]] std::optional<Obstacle> lower(const ScheduledNode& step, Program& program);
  /// Appends all of `subgraph`, and returns its outputs.
  Results lower(const ScheduledGraph& subgraph, Program& program, const std::vector<GraphValue>& arguments);

 private:
  Results apply(const ScheduledNode& step, Program& program);

  Graph graph_;
  int opset_;
  Purpose purpose_;
  Guess* guess_;
  std::vector<std::pair<Tensor, Tensor>> nonzeros_;  // of the graphs that are open
  std::int64_t copies_ = 1;
  std::unordered_map<Slot, GraphValue> values_;
};

}  // namespace plait::nn::onnx
