// Sequential tree-reweighted message passing (TRW-S, Kolmogorov 2006), as ops on a PairGraph. Every tensor
// but the factors' values has a row for each case. An update leaves the cases that are not `active` as they
// are. A *label* is the state of a Node.
#pragma once

#include "ops/cases.hpp"
#include "ops/pair_graph.hpp"

namespace plait::ops {

class LabellingOp : public ir::Op {
 public:
  explicit LabellingOp(std::shared_ptr<const PairGraph> graph) : graph_(std::move(graph)) {}

  const std::shared_ptr<const PairGraph>& graph() const { return graph_; }

  Fields fields() const override { return {{"graph", *graph_}}; }

 protected:
  /// The types of a batch's tensors.
  struct Batch {
    Type states;  ///< In the type of the first operand.
    Type unaries;
    Type values;
    Type messages;
    Type labels;
    Type flags;
    Type numbers;  ///< A float64 for each case.
    Type scratch;
  };
  Batch batch_of(Types operands) const;

 private:
  std::shared_ptr<const PairGraph> graph_;
};

/// Adds the graph's priors to the unaries, and subtracts each variable's largest. The offset is the sum of
/// those and the graph's `constant`: with it, a sum of packed numbers is no less than the score.
/// (a logarithm for every state) -> (packed unaries, offset)
class PackLabelUnaries final : public LabellingOp {
 public:
  using LabellingOp::LabellingOp;

  std::string name() const override { return "pack-label-unaries"; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;
};

/// Each node in turn sends a share of its belief to its later neighbours, and then, from the last back, to
/// its earlier ones. No labels score more than the bound, which is infinite for a case that is not active.
/// (packed unaries, values, messages, active) -> (messages, bound, scratch)
class ReweightMessages final : public LabellingOp {
 public:
  using LabellingOp::LabellingOp;

  std::string name() const override { return "reweight-messages"; }
  std::vector<Type> infer(Types operands) const override;
  bool can_overwrite(std::size_t operand, std::size_t result) const override {
    return operand == 2 && result == 0;
  }
  void evaluate(Views operands, Views results) const override;
};

/// Each node in turn takes its best label, given those of its earlier neighbours, or above a temperature of
/// zero draws one. A case that is not active has a score of minus infinity, and no moves.
/// (packed unaries, values, messages, active, labels, temperature) -> (labels, score, moves, scratch)
class ChooseLabels final : public LabellingOp {
 public:
  /// What stands for a node's later neighbours.
  enum class Given : std::uint8_t {
    messages,
    labels,  ///< A node then moves only if that raises the score: iterated conditional modes.
  };

  ChooseLabels(std::shared_ptr<const PairGraph> graph, Given given)
      : LabellingOp(std::move(graph)), given_(given) {}

  Given given() const { return given_; }

  std::string name() const override { return given_ == Given::labels ? "improve-labels" : "decode-labels"; }
  std::vector<Type> infer(Types operands) const override;
  bool can_overwrite(std::size_t operand, std::size_t result) const override {
    return operand == 4 && result == 0;
  }
  void evaluate(Views operands, Views results) const override;

 private:
  Given given_;
};

/// (a logarithm for every state, labels) -> (an int64 state for each variable, their exact log score)
class ReadLabels final : public LabellingOp {
 public:
  using LabellingOp::LabellingOp;

  std::string name() const override { return "read-labels"; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;
};

}  // namespace plait::ops
