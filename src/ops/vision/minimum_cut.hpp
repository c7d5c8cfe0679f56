// The best assignment of binary variables whose pairwise factors all favour agreement, as a minimum cut.
#pragma once

#include "ops/cases.hpp"

namespace plait::ops {

/// Each variable is a node, and each pairwise factor is an arc in each direction.
struct CutGraph final : ir::Structure {
  struct Arc {
    std::int32_t head;
    std::int32_t reverse;
  };

  std::int32_t node_count() const { return static_cast<std::int32_t>(first_arcs.size() - 1); }

  // The values begin with the logarithm of a constant factor. Then come those of each node's two states, and
  // then each arc's capacity: the cost of its tail being in state 0 while its head is in state 1.
  static std::int64_t prior_at(std::int64_t node, std::int64_t state) { return 1 + 2 * node + state; }
  std::int64_t capacity_at(std::int64_t arc) const { return prior_at(node_count(), 0) + arc; }
  std::int64_t value_count() const { return capacity_at(std::ssize(arcs)); }

  Fields fields() const override;

  /// Where the arcs from each node begin, and where the last end.
  std::vector<std::int32_t> first_arcs;
  std::vector<Arc> arcs;
};

/// Of equally good assignments it gives the one with the fewest ones. All is float64, and a NaN among the
/// unaries is a contradiction, after which the score is -inf and the assignment is zero.
/// (values [1, size], unaries) -> (the logarithm of the score, the assignment, scratch)
class MinimumCut final : public ir::Op {
 public:
  explicit MinimumCut(std::shared_ptr<const CutGraph> graph) : graph_(std::move(graph)) {}

  std::string name() const override { return "minimum-cut"; }
  Fields fields() const override { return {{"graph", *graph_}}; }
  std::vector<Type> infer(Types operands) const override;
  void evaluate(Views operands, Views results) const override;

 private:
  std::shared_ptr<const CutGraph> graph_;
};

}  // namespace plait::ops
