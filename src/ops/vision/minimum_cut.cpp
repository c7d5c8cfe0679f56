// The maximum flow of Boykov and Kolmogorov (2004). One search tree grows from the source, which stands for
// state 0, and one from the sink. Where they meet, flow is pushed along the path. The nodes that this cuts
// off, the orphans, look for new parents, so the trees are never built again.
#include "ops/vision/minimum_cut.hpp"

#include <ranges>

#include "base/interruption.hpp"
#include "factors/factor_list.hpp"
#include "ops/tables.hpp"

namespace plait::ops {
namespace {

class MaximumFlow {
 public:
  /// In doubles.
  static std::int64_t scratch_size(const CutGraph& graph) {
    return std::ssize(graph.arcs) + graph.node_count() * std::int64_t{sizeof(Node) / sizeof(double)};
  }

  MaximumFlow(const CutGraph& graph, double* scratch)
      : graph_(&graph),
        arcs_(graph.arcs.data()),
        residuals_(scratch),
        nodes_(reinterpret_cast<Node*>(scratch + graph.arcs.size())) {}

  /// Returns false if no assignment is possible.
  bool run(const CaseRow& values, const CaseRow& unaries) {
    const auto log_of = [&](std::int64_t node, int state) {
      return values[CutGraph::prior_at(node, state)] + unaries[2 * node + state];
    };
    for (std::int64_t arc = 0; arc < std::ssize(graph_->arcs); ++arc)
      residuals_[arc] = values[graph_->capacity_at(arc)];
    for (std::int32_t node = 0; node < graph_->node_count(); ++node) {
      nodes_[node] = {.supply = log_of(node, 0) - log_of(node, 1)};
      if (std::isnan(nodes_[node].supply)) return false;
    }
    if (!saturate_short_paths()) return false;
    for (std::int32_t node = 0; node < graph_->node_count(); ++node) {
      if (nodes_[node].supply == 0) continue;
      nodes_[node].parent = kTerminal;
      nodes_[node].is_sink = nodes_[node].supply < 0;
      active_.push(nodes_, node);
    }
    while (active_.first != kNone) {
      const std::int32_t node = active_.pop(nodes_);
      for (std::int32_t bridge = 0; (bridge = grow(node)) != kNone;) {
        if (++time_ % kPathsPerPoll == 0) poll_interruption();
        if (!augment(bridge)) return false;
        while (orphans_.first != kNone) adopt(orphans_.pop(nodes_));
      }
    }
    return true;
  }

  /// It is 1 if the sink can still be reached from the node.
  int state_of(std::int32_t node) const {
    return nodes_[node].parent != kNone && nodes_[node].is_sink ? 1 : 0;
  }

 private:
  static constexpr std::int32_t kNone = -1;
  static constexpr std::int32_t kTerminal = -2;
  static constexpr std::int32_t kOrphan = -3;
  static constexpr std::int32_t kNotQueued = -2;
  static constexpr std::int32_t kFar = INT32_MAX;
  static constexpr std::int64_t kPathsPerPoll = 64;

  struct Node {
    double supply;          ///< What the source can still send it, or if negative what the sink can take.
    std::int64_t time = 0;  ///< When `depth` was last known to be right.
    std::int32_t depth = 1;
    std::int32_t parent = kNone;  ///< The arc to its parent. It is kNone in neither tree.
    std::int32_t next_active = kNotQueued;
    std::int32_t next_orphan = kNotQueued;
    bool is_sink = false;
  };

  /// Nodes in the order of their coming, each at most once.
  template <std::int32_t Node::*kNext>
  struct Queue {
    void push(Node* nodes, std::int32_t node) {
      if (nodes[node].*kNext != kNotQueued) return;
      nodes[node].*kNext = kNone;
      (first == kNone ? first : nodes[last].*kNext) = node;
      last = node;
    }
    std::int32_t pop(Node* nodes) {
      return std::exchange(first, std::exchange(nodes[first].*kNext, kNotQueued));
    }

    std::int32_t first = kNone;
    std::int32_t last = kNone;
  };

  auto arcs_from(std::int32_t node) const {
    return std::views::iota(graph_->first_arcs[node], graph_->first_arcs[node + 1]);
  }

  /// Which of an arc from a child to its parent, and the reverse, carries flow towards the sink.
  std::int32_t downstream(std::int32_t arc, bool is_sink) const { return is_sink ? arc : arcs_[arc].reverse; }

  /// Takes the node's free neighbours into its tree. Returns an arc from the source's tree to the sink's.
  std::int32_t grow(std::int32_t node) {
    const Node& own = nodes_[node];
    if (own.parent == kNone) return kNone;
    for (const std::int32_t arc : arcs_from(node)) {
      const auto [head, reverse] = arcs_[arc];
      const std::int32_t carrier = own.is_sink ? reverse : arc;
      if (residuals_[carrier] == 0) continue;
      Node& other = nodes_[head];
      if (other.parent == kNone) {
        other.is_sink = own.is_sink;
        active_.push(nodes_, head);
      } else if (other.is_sink != own.is_sink) {
        return carrier;
      } else if (other.time > own.time || other.depth <= own.depth) {
        continue;  // its path is no longer than one through this node
      }
      other.parent = reverse;
      other.time = own.time;
      other.depth = own.depth + 1;
    }
    return kNone;
  }

  void push_flow(std::int32_t arc, double flow) {
    residuals_[arc] -= flow;
    residuals_[arcs_[arc].reverse] += flow;
  }

  /// Much of the flow crosses just one arc, and needs no trees. Returns false if nothing limits it.
  bool saturate_short_paths() {
    for (std::int32_t node = 0; node < graph_->node_count(); ++node) {
      double& supply = nodes_[node].supply;
      if (supply <= 0) continue;
      for (const std::int32_t arc : arcs_from(node)) {
        double& other = nodes_[arcs_[arc].head].supply;
        const double flow = std::max(0.0, std::min({supply, -other, residuals_[arc]}));
        if (std::isinf(flow)) return false;
        push_flow(arc, flow);
        supply -= flow;
        other += flow;
      }
    }
    return true;
  }

  void make_orphan(std::int32_t node) {
    nodes_[node].parent = kOrphan;
    orphans_.push(nodes_, node);
  }

  /// Saturates the path through `bridge`. Returns false if nothing limits its flow.
  bool augment(std::int32_t bridge) {
    const std::array ends = {arcs_[arcs_[bridge].reverse].head, arcs_[bridge].head};
    double flow = residuals_[bridge];
    for (std::int32_t node : ends) {
      const bool is_sink = nodes_[node].is_sink;
      for (std::int32_t arc = 0; (arc = nodes_[node].parent) != kTerminal; node = arcs_[arc].head)
        flow = std::min(flow, residuals_[downstream(arc, is_sink)]);
      flow = std::min(flow, std::abs(nodes_[node].supply));
    }
    if (std::isinf(flow)) return false;

    push_flow(bridge, flow);
    for (std::int32_t node : ends) {
      const bool is_sink = nodes_[node].is_sink;
      for (std::int32_t arc = 0; (arc = nodes_[node].parent) != kTerminal; node = arcs_[arc].head) {
        push_flow(downstream(arc, is_sink), flow);
        if (residuals_[downstream(arc, is_sink)] == 0) make_orphan(node);
      }
      nodes_[node].supply += is_sink ? flow : -flow;
      if (nodes_[node].supply == 0) make_orphan(node);
    }
    return true;
  }

  /// The length of the path to the terminal, or kFar if it leads to an orphan. The nodes on it keep theirs.
  std::int32_t depth_of(std::int32_t start) {
    std::int32_t steps = 0;
    std::int32_t node = start;
    for (; nodes_[node].time != time_ && nodes_[node].parent >= 0; ++steps)
      node = arcs_[nodes_[node].parent].head;
    if (nodes_[node].parent == kOrphan) return kFar;
    if (nodes_[node].parent == kTerminal) nodes_[node].depth = 1;
    nodes_[node].time = time_;
    for (std::int32_t depth = steps + nodes_[node].depth, on = start; on != node; --depth) {
      nodes_[on].time = time_;
      nodes_[on].depth = depth;
      on = arcs_[nodes_[on].parent].head;
    }
    return nodes_[start].depth;
  }

  /// Gives an orphan the nearest parent in its tree. If there is none, it is free and its children are
  /// orphans.
  void adopt(std::int32_t node) {
    Node& own = nodes_[node];
    const auto is_in_tree = [&](std::int32_t arc) {
      const Node& other = nodes_[arcs_[arc].head];
      return other.parent != kNone && other.is_sink == own.is_sink;
    };
    std::int32_t best = kNone;
    std::int32_t least = kFar;
    for (const std::int32_t arc : arcs_from(node)) {
      if (residuals_[downstream(arc, own.is_sink)] == 0 || !is_in_tree(arc)) continue;
      if (const std::int32_t depth = depth_of(arcs_[arc].head); depth < least) {
        least = depth;
        best = arc;
      }
    }
    own.parent = best;
    if (best != kNone) {
      own.time = time_;
      own.depth = least + 1;
      return;
    }
    for (const std::int32_t arc : arcs_from(node)) {
      if (!is_in_tree(arc)) continue;
      const auto [head, reverse] = arcs_[arc];
      if (residuals_[downstream(arc, own.is_sink)] != 0) active_.push(nodes_, head);
      if (nodes_[head].parent == reverse) make_orphan(head);
    }
  }

  const CutGraph* graph_;
  const CutGraph::Arc* arcs_;
  double* residuals_;
  Node* nodes_;
  Queue<&Node::next_active> active_;
  Queue<&Node::next_orphan> orphans_;
  std::int64_t time_ = 0;
};

/// It is summed from the values, since the flow carries the rounding of every path.
double score_of_cut(const CutGraph& graph, const MaximumFlow& flow, const CaseRow& values,
                    const CaseRow& unaries) {
  double score = values[0];
  for (std::int32_t node = 0; node < graph.node_count(); ++node) {
    const int state = flow.state_of(node);
    score += values[CutGraph::prior_at(node, state)] + unaries[2 * std::int64_t{node} + state];
    for (std::int32_t arc = graph.first_arcs[node]; state == 0 && arc < graph.first_arcs[node + 1]; ++arc) {
      if (flow.state_of(graph.arcs[arc].head) == 1) score -= values[graph.capacity_at(arc)];
    }
  }
  return score;
}

}  // namespace

Fields CutGraph::fields() const {
  return {{"first arcs", bytes_table(first_arcs)}, {"arcs", bytes_table(arcs)}};
}

std::vector<Type> MinimumCut::infer(Types operands) const {
  expect_operands(name(), operands, 2);
  const std::int64_t cases = leading_batch(name(), operands.last(1)).shape[0];
  const std::int64_t nodes = graph_->node_count();
  expect_types(name(), operands,
               {{DType::float64, {1, graph_->value_count()}}, {DType::float64, {cases, 2 * nodes}}});
  return {{DType::float64, {cases}},
          {DType::int64, {cases, nodes}},
          {DType::float64, {MaximumFlow::scratch_size(*graph_)}}};
}

void MinimumCut::evaluate(Views operands, Views results) const {
  const CaseRow values(operands[0], 0);
  for (std::int64_t index = 0; index < case_count(results[0]); ++index) {
    const CaseRow unaries(operands[1], index);
    MaximumFlow flow(*graph_, scratch_in<double>(results[2]));
    const double score =
        flow.run(values, unaries) ? score_of_cut(*graph_, flow, values, unaries) : kImpossible;
    const bool is_possible = std::isfinite(score);
    put<double>(results[0], {index}, is_possible ? score : kImpossible);
    const std::int64_t first = results[1].layout->at(Index{index});
    for (std::int32_t node = 0; node < graph_->node_count(); ++node) {
      store<std::int64_t>(results[1].data, first + node * results[1].layout->strides[1],
                          is_possible ? flow.state_of(node) : 0);
    }
  }
}

}  // namespace plait::ops
