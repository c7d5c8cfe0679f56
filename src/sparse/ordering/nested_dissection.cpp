// George's nested dissection. The parts that it leaves are ordered with their halos in view (Pellegrini,
// Roman and Amestoy), so they can be large, and few separators need be found.
#include <algorithm>
#include <array>
#include <numeric>

#include "sparse/ordering/orders.hpp"

namespace plait::sparse {
namespace {

/// A part is dissected until it has this share of the vertices, since smaller ones hold little of the work.
constexpr int kLeafShare = 32;
constexpr int kLeastLeaf = 120;

/// Some consecutive vertices of the order, whose places among themselves are still open.
struct Part {
  std::span<int> vertices{};
  Adjacency graph{};  ///< Among those, unless the part is a leaf.
};

/// Rearranges the part's vertices: the left side, the right side, and the separator.
std::array<Part, 2> dissect(const Adjacency& graph, std::span<int> vertices, int leaf_size) {
  const std::vector<Side> sides = find_separator(graph);
  std::array<std::vector<int>, 3> members;
  std::vector<int> renumbered(graph.size());
  for (int vertex = 0; vertex < graph.size(); ++vertex) {
    std::vector<int>& list = members[static_cast<int>(sides[vertex])];
    renumbered[vertex] = sides[vertex] == Side::separator ? -1 : static_cast<int>(list.size());
    list.push_back(vertex);
  }
  if (members[0].empty() || members[1].empty()) return {Part{vertices}, Part{}};

  const std::vector<int> before(vertices.begin(), vertices.end());
  std::array<Part, 2> parts;
  for (std::size_t side = 0; side < members.size(); ++side) {
    const std::vector<int>& list = members[side];
    std::ranges::transform(list, vertices.begin(), [&](int vertex) { return before[vertex]; });
    if (side < parts.size())
      parts[side] = {vertices.first(list.size()),
                     std::ssize(list) > leaf_size ? subgraph(graph, list, renumbered) : Adjacency()};
    vertices = vertices.subspan(list.size());
  }
  return parts;
}

/// `positions` are those in the whole order before any leaf was rearranged.
void order_leaf(const Adjacency& whole, std::span<const int> positions, std::span<int> vertices) {
  const int first = positions[vertices.front()];
  const int interior = static_cast<int>(vertices.size());
  Adjacency graph;
  struct Link {
    int outer;
    int inner;
    int edge;
  };
  std::vector<Link> links;
  for (const int vertex : vertices) {
    for (const int other : whole.of(vertex)) {
      const int place = positions[other] - first;
      if (place >= interior)
        links.push_back({other, graph.size(), static_cast<int>(graph.neighbours.size())});
      graph.neighbours.push_back(place);
    }
    graph.end_vertex(whole.weights[vertex]);
  }
  std::ranges::stable_sort(links, {}, &Link::outer);
  for (std::size_t at = 0; at < links.size(); ++at) {
    const auto [outer, inner, edge] = links[at];
    graph.neighbours[edge] = graph.size();
    graph.neighbours.push_back(inner);
    if (at + 1 == links.size() || links[at + 1].outer != outer) graph.end_vertex(whole.weights[outer]);
  }

  std::vector<int> order = minimum_degree(graph, interior, Workers(1)).order;
  for (int& vertex : order) vertex = vertices[vertex];
  std::ranges::copy(order, vertices.begin());
}

}  // namespace

std::vector<int> nested_dissection(const Adjacency& graph, const Workers& workers) {
  const int leaf_size = std::max(kLeastLeaf, graph.size() / kLeafShare);
  std::vector<int> order(graph.size());
  std::iota(order.begin(), order.end(), 0);

  std::vector<std::span<int>> leaves;
  for (std::vector<std::array<Part, 2>> halves = {dissect(graph, order, leaf_size)}; !halves.empty();) {
    std::vector<Part> parts;
    for (std::array<Part, 2>& pair : halves) {
      for (Part& part : pair) {
        if (part.graph.size() > 0) {
          parts.push_back(std::move(part));
        } else if (!part.vertices.empty()) {
          leaves.push_back(part.vertices);
        }
      }
    }
    halves.assign(parts.size(), {});
    workers.run(std::ssize(parts), [&](std::int64_t index) {
      const Part part = std::move(parts[index]);
      halves[index] = dissect(part.graph, part.vertices, leaf_size);
    });
  }

  const std::vector<int> positions = inverse_of(order);
  workers.run(std::ssize(leaves), [&](std::int64_t index) { order_leaf(graph, positions, leaves[index]); });
  return order;
}

}  // namespace plait::sparse
