// Belief propagation, as ops on a MessageGraph. Every tensor has a row for each case of a batch. The last
// operand of most is `active`, a bool for each case, and an update leaves the other cases as they are.
#pragma once

#include "ops/cases.hpp"
#include "ops/message_graph.hpp"
#include "ops/tables.hpp"

namespace plait::ops {

/// How messages and beliefs are held. Odds serve only sum-product on binary pairs.
enum class Domain : std::uint8_t { logs, odds };

inline std::string_view to_string(Domain domain) { return domain == Domain::odds ? "odds" : "logs"; }

class MessageOp : public ir::Op {
 public:
  explicit MessageOp(std::shared_ptr<const MessageGraph> graph) : graph_(std::move(graph)) {}

  const std::shared_ptr<const MessageGraph>& graph() const { return graph_; }

  Fields fields() const override { return {{"graph", *graph_}}; }

 protected:
  /// The types of a batch's tensors.
  struct Batch {
    Type states;
    Type messages;
    Type beliefs;
    Type active;
    Type numbers;  ///< A float64 for each case.
    Type scratch;  ///< Room for the cavities and messages of one factor.
  };
  Batch batch_of(Types operands) const;

 private:
  std::shared_ptr<const MessageGraph> graph_;
};

/// (a logarithm for every state) -> (those plus the graph's priors, in the layout of beliefs)
class PackUnaries final : public MessageOp {
 public:
  using MessageOp::MessageOp;

  std::string name() const override { return "pack-unaries"; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;
};

/// Does the work of PackUnaries for some `blocks` of one case. It calls `put(position, logarithm)`.
template <class Unaries, class Put>
void pack_unaries(const MessageGraph& graph, std::span<const MessageGraph::VariableBlock> blocks,
                  const Unaries& unaries, DType dtype, const Put& put) {
  constexpr std::int32_t kBlock = MessageGraph::kBlock;
  const std::int32_t* variable = graph.variables.data() + (blocks.data() - graph.blocks.data()) * kBlock;
  const double* priors = graph.priors.empty() ? nullptr : graph.priors.data();
  for (const MessageGraph::VariableBlock block : blocks) {
    for (std::int32_t lane = 0; lane < kBlock; ++lane, ++variable) {
      const std::int32_t first = *variable < 0 ? -1 : graph.factors->first_state(*variable);
      const auto log = [&](std::int32_t state) {
        return first < 0 ? 0 : unaries[first + state] + (priors ? priors[first + state] : 0);
      };
      pack(block.states, log, [&](std::int32_t row, double value) {
        put(block.beliefs + row * kBlock + lane, saturate(value, dtype));
      });
    }
  }
}

/// Every factor sends its messages, layer by layer. As odds, one waits if an earlier layer has taken a belief
/// out of their range.
/// (messages, beliefs, active) -> (messages, scratch for the beliefs between layers, scratch)
class SendMessages final : public MessageOp {
 public:
  /// A new message's logarithms are mixed with a share `damping` of the old.
  SendMessages(std::shared_ptr<const MessageGraph> graph, Semiring semiring, Domain domain, double damping)
      : MessageOp(std::move(graph)), semiring_(semiring), domain_(domain), damping_(damping) {}

  Semiring semiring() const { return semiring_; }
  Domain domain() const { return domain_; }
  double damping() const { return damping_; }

  std::string name() const override { return "send-messages"; }
  Fields fields() const override {
    return {{"graph", *graph()}, {"semiring", semiring_}, {"domain", domain_}, {"damping", damping_, 0}};
  }
  std::vector<Type> infer(Types operands) const override;
  bool can_overwrite(std::size_t operand, std::size_t result) const override {
    return operand == 0 && result == 0;
  }
  void evaluate(Views operands, Views results) const override;

 private:
  Semiring semiring_;
  Domain domain_;
  double damping_;
};

/// On a graph with no cycle, every factor sends to its parent, from the leaves up, and then to its children,
/// from the roots down. The messages are then exact.
/// (packed unaries) -> (messages, scratch for the beliefs, scratch)
class SweepTree final : public MessageOp {
 public:
  /// A factor, and the Slot of its variable that is nearest the root.
  struct Branch {
    std::int32_t parent;  ///< In the graph's `slots`.
    std::int32_t factor;
  };

  /// Each Branch comes after the one that it hangs from.
  SweepTree(std::shared_ptr<const MessageGraph> graph, Semiring semiring, std::vector<Branch> branches)
      : MessageOp(std::move(graph)), semiring_(semiring) {
    tree_.branches = std::move(branches);
  }

  Semiring semiring() const { return semiring_; }

  /// A Branch has one turn on the way up, and one on the way down.
  std::int64_t turn_count() const { return 2 * std::ssize(tree_.branches); }
  const Branch& branch_at(std::int64_t turn) const {
    const std::int64_t after_roots = turn - std::ssize(tree_.branches);
    return tree_.branches[after_roots < 0 ? -1 - after_roots : after_roots];
  }
  const MessageGraph::Slot& parent_at(std::int64_t turn) const {
    return graph()->slots[branch_at(turn).parent];
  }
  bool sends_to(std::int64_t turn, const MessageGraph::Slot& slot) const {
    return (&slot == &parent_at(turn)) == (turn < std::ssize(tree_.branches));
  }

  std::string name() const override { return "sweep-tree"; }
  Fields fields() const override { return {{"graph", *graph()}, {"semiring", semiring_}, {"tree", tree_}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  struct Tree final : ir::Structure {
    Fields fields() const override { return {{"branches", bytes_table(branches)}}; }

    std::vector<Branch> branches;
  };

  Semiring semiring_;
  Tree tree_;
};

/// Every variable multiplies its unary and its messages.
/// (packed unaries, messages, beliefs, change, active) -> (beliefs, change)
///
/// The change is that of the belief that has changed most, or zero unless the op `measures`. It is infinite
/// if some variable has no possible state, or if odds have left their range.
class UpdateBeliefs final : public MessageOp {
 public:
  UpdateBeliefs(std::shared_ptr<const MessageGraph> graph, Domain domain, bool measures)
      : MessageOp(std::move(graph)), domain_(domain), measures_(measures) {}

  Domain domain() const { return domain_; }
  bool measures() const { return measures_; }

  std::string name() const override { return "update-beliefs"; }
  Fields fields() const override {
    return {{"graph", *graph()}, {"domain", domain_}, {"measures", measures_}};
  }
  std::vector<Type> infer(Types operands) const override;
  bool can_overwrite(std::size_t operand, std::size_t result) const override { return operand == result + 2; }
  void evaluate(Views operands, Views results) const override;

 private:
  Domain domain_;
  bool measures_;
};

/// Takes messages or beliefs from the other Domain into this one. They are within the range of odds, or on
/// the way back one sweep from it.
/// (values, active) -> (values)
class ChangeDomain final : public ir::Op {
 public:
  explicit ChangeDomain(Domain into) : into_(into) {}

  Domain into() const { return into_; }

  std::string name() const override { return into_ == Domain::odds ? "to-odds" : "to-logs"; }
  std::vector<Type> infer(Types operands) const override;
  bool can_overwrite(std::size_t operand, std::size_t /*result*/) const override { return operand == 0; }
  void evaluate(Views operands, Views results) const override;

 private:
  Domain into_;
};

// The answers, from messages and beliefs that are logarithms.

/// (beliefs, active) -> (a probability for every state, or zeros for a case that is not active)
class Marginals final : public MessageOp {
 public:
  using MessageOp::MessageOp;

  std::string name() const override { return "marginals"; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;
};

/// Bethe's estimate of the logarithm of the partition function.
/// (a logarithm for every state, messages, beliefs, active) -> (the estimate or minus infinity, scratch)
class BetheLogZ final : public MessageOp {
 public:
  using MessageOp::MessageOp;

  std::string name() const override { return "bethe-log-z"; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;
};

/// Takes the variables in the graph's `order`, and gives each its best state given those before it, so that
/// ties are broken consistently. A case that is not active gets zeros, and a score of minus infinity.
/// (a logarithm for every state, messages, beliefs, active) -> (int64 states, log score, three of scratch)
class DecodeAssignment final : public MessageOp {
 public:
  /// If it `improves`, the variables then take turns to move to a better state, until none can.
  explicit DecodeAssignment(std::shared_ptr<const MessageGraph> graph, bool improves = false)
      : MessageOp(std::move(graph)), improves_(improves) {}

  bool improves() const { return improves_; }

  std::string name() const override { return "decode-assignment"; }
  Fields fields() const override { return {{"graph", *graph()}, {"improves", improves_}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  bool improves_;
};

/// The rows of a message or belief that begins at `first`, as logarithms.
inline auto rows_at(const CaseRow& values, std::int32_t first, Domain domain = Domain::logs) {
  return [=](std::int32_t row) {
    const double value = values[first + row * MessageGraph::kBlock];
    return domain == Domain::odds ? std::log(value) : value;
  };
}

/// What is left of a belief without one of its messages.
inline double cavity_of(double belief, double message) {
  return std::isinf(belief) ? belief : belief - message;
}

/// Leaves the logarithms of a factor's cavities in `logs`, slot after slot. It needs room for twice as many.
void load_cavities(const MessageGraph& graph, const MessageGraph::Group& group, std::int32_t factor,
                   const CaseRow& messages, const CaseRow& beliefs, double* logs);

}  // namespace plait::ops
