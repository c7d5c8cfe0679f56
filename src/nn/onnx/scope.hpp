#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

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

  static GraphValue list(std::vector<Tensor> items) { return {{}, {}, std::move(items)}; }
  std::vector<Tensor> tensors() const { return sequence.value_or(std::vector{tensor}); }
};

/// A Graph that is being built from steps, with the values that their Slots have in it.
class Scope {
 public:
  enum class Purpose : std::uint8_t {
    whole,    ///< A plan that must hold all the steps.
    part,     ///< A plan that may leave some to the host.
    one_run,  ///< The Graph is evaluated once and thrown away, rather than compiled.
  };

  Scope(Graph graph, int opset, Purpose purpose)
      : graph_(std::move(graph)), opset_(opset), purpose_(purpose) {}

  Graph& graph() { return graph_; }
  int opset() const { return opset_; }
  Purpose purpose() const { return purpose_; }

  /// How many times the present step is lowered: once for each item of the SequenceMaps round it.
  std::int64_t& copies() { return copies_; }

  bool has(Slot slot) const { return values_.contains(slot); }
  GraphValue& operator[](Slot slot) { return values_[slot]; }

  /// Gives values to the constants and inputs of `subgraph`.
  void enter(const ScheduledGraph& subgraph, const std::vector<GraphValue>& arguments);

  // These throw NeedsValues for a node that cannot be lowered until some tensor has been computed.

  /// Appends `step`, whose reads must have values, and gives its outputs theirs.
  void lower(const ScheduledNode& step, Program& program);
  /// Appends all of `subgraph`, and returns its outputs.
  std::vector<GraphValue> lower(const ScheduledGraph& subgraph, Program& program,
                                const std::vector<GraphValue>& arguments);

 private:
  Graph graph_;
  int opset_;
  Purpose purpose_;
  std::int64_t copies_ = 1;
  std::unordered_map<Slot, GraphValue> values_;
};

}  // namespace plait::nn::onnx
