#include "sparse/ordering/adjacency.hpp"

#include <algorithm>
#include <cstdint>

namespace plait::sparse {
namespace {

/// For each vertex, the first that has the same neighbours, itself included.
std::vector<int> first_twins(const Adjacency& graph) {
  const auto hash = [](std::uint32_t vertex) { return vertex * (vertex + 0x9e3779b9U); };
  std::vector<std::uint32_t> hashes(graph.size());
  for (int vertex = 0; vertex < graph.size(); ++vertex) {
    std::uint32_t sum = hash(vertex);
    for (const int other : graph.of(vertex)) sum += hash(other);
    hashes[vertex] = sum;
  }

  std::vector<int> first(graph.size(), -1);
  std::vector<int> marks(graph.size(), -1);
  for (int vertex = 0; vertex < graph.size(); ++vertex) {
    if (first[vertex] >= 0) continue;
    first[vertex] = vertex;
    for (const int other : graph.of(vertex)) {
      if (hashes[other] != hashes[vertex] || first[other] >= 0 || graph.degree(other) != graph.degree(vertex))
        continue;
      if (marks[vertex] != vertex) {
        marks[vertex] = vertex;
        for (const int each : graph.of(vertex)) marks[each] = vertex;
      }
      if (std::ranges::all_of(graph.of(other), [&](int each) { return marks[each] == vertex; }))
        first[other] = vertex;
    }
  }
  return first;
}

}  // namespace

Adjacency subgraph(const Adjacency& graph, std::span<const int> vertices, std::span<const int> renumbered) {
  Adjacency part;
  std::size_t most_edges = 0;
  for (const int vertex : vertices) most_edges += graph.degree(vertex);
  part.neighbours.resize(most_edges);
  part.starts.reserve(vertices.size() + 1);
  part.weights.reserve(vertices.size());
  int edges = 0;
  for (const int vertex : vertices) {
    for (const int other : graph.of(vertex)) {
      part.neighbours[edges] = renumbered[other];
      edges += renumbered[other] >= 0 ? 1 : 0;
    }
    part.starts.push_back(edges);
    part.weights.push_back(graph.weights[vertex]);
  }
  part.neighbours.resize(edges);
  return part;
}

Compressed::Compressed(const Adjacency& unknowns) : vertex_of(unknowns.size(), -1) {
  const std::vector<int> first = first_twins(unknowns);
  std::vector<int> queue;
  queue.reserve(unknowns.size());
  const auto visit = [&](int unknown) {
    if (first[unknown] != unknown || vertex_of[unknown] >= 0) return;
    vertex_of[unknown] = static_cast<int>(queue.size());
    queue.push_back(unknown);
  };
  for (int root = 0, done = 0; root < unknowns.size(); ++root) {
    for (visit(root); done < std::ssize(queue); ++done)
      std::ranges::for_each(unknowns.of(queue[done]), visit);
  }

  graph = subgraph(unknowns, queue, vertex_of);
  for (int unknown = 0; unknown < unknowns.size(); ++unknown) {
    if (first[unknown] == unknown) continue;
    vertex_of[unknown] = vertex_of[first[unknown]];
    graph.weights[vertex_of[unknown]] += unknowns.weights[unknown];
  }
}

std::vector<int> inverse_of(std::span<const int> permutation) {
  std::vector<int> positions(permutation.size());
  for (int position = 0; position < std::ssize(permutation); ++position)
    positions[permutation[position]] = position;
  return positions;
}

}  // namespace plait::sparse
