#include "sparse/ordering/elimination_tree.hpp"

#include <numeric>
#include <utility>

#include "base/interruption.hpp"

namespace plait::sparse {
namespace {

/// Union-find. Paths are short, and a root is its own parent, so the first steps are taken without asking.
[[gnu::always_inline]] inline int find_root(std::vector<int>& sets, int node) {
  int root = sets[sets[sets[node]]];
  while (sets[root] != root) root = sets[root] = sets[sets[root]];
  sets[std::exchange(sets[node], root)] = root;
  return root;
}

/// The graph by position in an order, with each vertex's earlier neighbours ahead of its later ones. Making
/// it takes no branch, so its cache misses overlap. Those of the algorithms that read it would not.
struct Ordered {
  Ordered(const Adjacency& graph, std::span<const int> order) : neighbours(graph.edges()) {
    const std::vector<int> positions = inverse_of(order);
    rows.reserve(order.size());
    for (int start = 0; const int vertex : order) {
      const int row = positions[vertex];
      const int end = start + graph.degree(vertex);
      int low = start;
      int high = end - 1;
      for (const int other : graph.of(vertex)) {
        const int position = neighbours[low] = neighbours[high] = positions[other];
        low += position < row ? 1 : 0;
        high -= position < row ? 0 : 1;
      }
      rows.push_back({std::exchange(start, end), low, end, graph.weights[vertex]});
    }
  }

  struct Row {
    int start;
    int middle;
    int end;
    int weight;
  };
  std::vector<Row> rows;
  std::vector<int> neighbours;
};

/// Liu's algorithm.
std::vector<int> parents_in(const Ordered& graph) {
  std::vector<int> parents(graph.rows.size(), -1);
  std::vector<int> sets(graph.rows.size());  // each node's way to its root so far
  for (int row = 0; row < std::ssize(graph.rows); ++row) {
    sets[row] = row;
    for (int at = graph.rows[row].start; at < graph.rows[row].middle; ++at) {
      const int root = find_root(sets, graph.neighbours[at]);
      parents[root] = sets[root] = row;
    }
    parents[row] = -1;
  }
  return parents;
}

/// Each row of the factor is a subtree, whose leaves are among the row's entries in the matrix. The row is
/// added at each of those, and taken away where the paths from two meet and at its root, so that a sum over
/// a node's descendants counts it once (Gilbert, Ng and Peyton).
std::vector<int> counts_in(const Ordered& graph, std::span<const int> postorder,
                           std::span<const int> parents) {
  std::vector<int> counts(postorder.size());
  std::vector<int> sets(postorder.size());  // a node that is done joins its parent's
  std::iota(sets.begin(), sets.end(), 0);
  std::vector<int> last_entries = sets;
  for (const int column : postorder) {
    int count = 0;
    for (int at = graph.rows[column].middle; at < graph.rows[column].end; ++at) {
      const int row = graph.neighbours[at];
      count += graph.rows[row].weight;
      counts[find_root(sets, std::exchange(last_entries[row], column))] -= graph.rows[row].weight;
    }
    counts[column] += count;
    if (parents[column] < 0) continue;
    sets[column] = parents[column];
    counts[parents[column]] += counts[column];
  }
  return counts;
}

}  // namespace

std::vector<int> postorder_of(std::span<const int> parents) {
  const int count = static_cast<int>(parents.size());
  std::vector<int> sizes(count, 1);
  for (int node = 0; node < count; ++node) {
    if (parents[node] >= 0) sizes[parents[node]] += sizes[node];
  }
  // Each subtree takes the last places that are left in its parent's range.
  std::vector<int> order(count);
  std::vector<int> ends(count);
  int roots_end = count;
  for (int node = count - 1; node >= 0; --node) {
    int& end = parents[node] >= 0 ? ends[parents[node]] : roots_end;
    ends[node] = end - 1;
    order[end - 1] = node;
    end -= sizes[node];
  }
  return order;
}

Elimination eliminate_in_order(const Adjacency& graph, std::vector<int> order) {
  const Ordered ordered(graph, order);
  std::vector<int> parents = parents_in(ordered);
  poll_interruption();
  std::vector<int> counts = counts_in(ordered, postorder_of(parents), parents);
  return {std::move(order), std::move(parents), std::move(counts)};
}

// A vertex is coupled to all that lie on the paths from its earlier neighbours to their roots.
void eliminate_last(Elimination& others, const Adjacency& graph, std::span<const int> vertices) {
  auto& [order, parents, counts] = others;
  const int first = static_cast<int>(order.size());
  order.insert(order.end(), vertices.begin(), vertices.end());
  parents.resize(order.size(), -1);
  counts.resize(order.size());
  const std::vector<int> positions = inverse_of(order);
  std::vector<int> last_visitor(order.size(), -1);
  for (int own = first; own < std::ssize(order); ++own) {
    poll_interruption();
    for (const int other : graph.of(order[own])) {
      for (int at = positions[other]; at < own && last_visitor[at] != own; at = parents[at]) {
        last_visitor[at] = own;
        counts[at] += graph.weights[order[own]];
        if (parents[at] < 0) parents[at] = own;
      }
    }
  }
}

EliminationTree::EliminationTree(const Adjacency& graph, const Elimination& given) {
  const std::vector<int> nodes = postorder_of(given.parents);
  const std::vector<int> positions = inverse_of(nodes);
  for (std::vector<int>* list : {&order, &parents, &counts}) list->resize(nodes.size());
  for (int position = 0; position < graph.size(); ++position) {
    const int node = nodes[position];
    order[position] = given.order[node];
    parents[position] = given.parents[node] >= 0 ? positions[given.parents[node]] : -1;
    counts[position] = given.counts[node];
    const double pivots = graph.weights[order[position]];
    entries += pivots * (counts[position] + (pivots + 1) / 2);
    flops += flops_of(pivots, counts[position]);
  }
}

}  // namespace plait::sparse
