// Exact inference on chains, and on other forests of pairs, by one loop to the roots and one back.
#pragma once

#include "ops/cases.hpp"
#include "ops/message_graph.hpp"

namespace plait::ops {

/// Variables and tables over at most two of them, with no cycle. Its lists are run-length coded, so the size
/// of a chain does not depend on its length.
struct PairForest final : ir::Structure {
  /// Consecutive variables with equally many states.
  struct Variables {
    std::int32_t count;
    std::int32_t states;
  };

  /// A table that joins a child to its parent. A prior has only a child, and a root has no table either.
  struct Edge {
    std::int64_t table;  ///< Where its logarithms begin in the tables.
    std::int32_t child;
    std::int32_t parent;
    bool operator==(const Edge&) const = default;
  };

  /// Edges of one shape, in arithmetic progression.
  struct Run {
    Edge first;
    Edge step;
    std::int64_t count;
    std::int32_t child_states;
    std::int32_t parent_states;
    /// The strides of a table.
    std::int32_t child_stride;
    std::int32_t parent_stride;

    Edge at(std::int64_t i) const {
      return {first.table + i * step.table, static_cast<std::int32_t>(first.child + i * step.child),
              static_cast<std::int32_t>(first.parent + i * step.parent)};
    }
  };

  /// The distance between the rows of two variables in a sweep's scratch. It suits the vectors of any
  /// processor, and wastes little on variables with few states.
  static constexpr std::int64_t pitch_for(std::int64_t states) {
    if (states > 4) return (states + 7) / 8 * 8;
    return states > 2 ? 4 : 2;
  }

  Fields fields() const override;

  std::vector<Variables> variables;
  std::vector<std::int64_t> constants;  ///< The tables over no variable.
  std::vector<Run> priors;
  std::vector<Run> edges;  ///< A child's edge comes after those of its own children.
  std::vector<Run> roots;

  std::int64_t variable_count = 0;
  std::int64_t state_count = 0;
  std::int64_t pitch = 0;
};

/// The forward-backward algorithm, or Viterbi's. All is float64, and a NaN among the unaries is a
/// contradiction, after which the logarithm is -inf and the answer is zero.
/// (tables [1, size], unaries) -> (the logarithm of the total or the best weight, scratch[, the answer])
class ForwardBackward final : public ir::Op {
 public:
  enum class Answer : std::uint8_t { none, marginals, assignment };

  ForwardBackward(std::shared_ptr<const PairForest> forest, Answer answer)
      : forest_(std::move(forest)), answer_(answer) {}

  const std::shared_ptr<const PairForest>& forest() const { return forest_; }
  Answer answer() const { return answer_; }
  Semiring semiring() const { return answer_ == Answer::assignment ? Semiring::max : Semiring::sum; }

  /// The scratch has a row for each variable's belief. Then comes a row for each variable's message to its
  /// parent, if marginals need those, or else one for the latest message.
  std::int64_t scratch_size() const {
    return (forest_->variable_count + (answer_ == Answer::marginals ? forest_->variable_count : 1)) *
           forest_->pitch;
  }
  /// The entries of all the edges' tables.
  double entries() const;

  std::string name() const override { return "forward-backward"; }
  Fields fields() const override { return {{"forest", *forest_}, {"answer", static_cast<int>(answer_)}}; }
  std::vector<Type> infer(Types operands) const override;
  double flops(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  std::shared_ptr<const PairForest> forest_;
  Answer answer_;
};

}  // namespace plait::ops
