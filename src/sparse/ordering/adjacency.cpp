#include "sparse/ordering/adjacency.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace plait::sparse {
namespace {

/// For each vertex, the first that has the same neighbours, itself included.
std::vector<int> first_twins(const Adjacency& graph, const Workers& workers) {
  const auto hash = [](std::uint32_t vertex) { return vertex * (vertex + 0x9e3779b9U); };
  std::vector<std::uint32_t> hashes(graph.size());
  workers.share(graph.size(), [&](int /*part*/, int first, int end) {
    for (int vertex = first; vertex < end; ++vertex) {
      std::uint32_t sum = hash(vertex);
      for (const int other : graph.of(vertex)) sum += hash(other);
      hashes[vertex] = sum;
    }
  });
  std::vector<std::uint8_t> may_have_twin(graph.size());
  workers.share(graph.size(), [&](int /*part*/, int first, int end) {
    for (int vertex = first; vertex < end; ++vertex) {
      bool is_found = false;
      for (const int other : graph.of(vertex)) is_found |= hashes[other] == hashes[vertex];
      may_have_twin[vertex] = is_found ? 1 : 0;
    }
  });

  std::vector<int> first(graph.size(), -1);
  std::vector<int> marks(graph.size(), -1);
  for (int vertex = 0; vertex < graph.size(); ++vertex) {
    if (first[vertex] >= 0) continue;
    first[vertex] = vertex;
    if (may_have_twin[vertex] == 0) continue;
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

Compressed::Compressed(const Adjacency& unknowns, const Workers& workers) : vertex_of(unknowns.size()) {
  constexpr int kUnseen = -1;
  constexpr int kTwin = -2;
  constexpr int kLead = 8;
  const std::vector<int> first = first_twins(unknowns, workers);
  int count = 0;
  std::size_t most_edges = 0;
  for (int unknown = 0; unknown < unknowns.size(); ++unknown) {
    vertex_of[unknown] = first[unknown] == unknown ? kUnseen : kTwin;
    count += first[unknown] == unknown ? 1 : 0;
    most_edges += first[unknown] == unknown ? unknowns.degree(unknown) : 0;
  }
  graph = {std::vector<int>(count + 1), std::vector<int>(most_edges), std::vector<int>(count)};

  // A vertex's neighbours all have their numbers once it leaves the queue. No branch depends on which are
  // new.
  std::vector<int> queue(count + kLead + 1);
  int edges = 0;
  for (int root = 0, done = 0, queued = 0; done < count; ++done) {
    if (done == queued) {
      while (vertex_of[root] != kUnseen) ++root;
      queue[vertex_of[root] = queued++] = root;
    }
    __builtin_prefetch(unknowns.neighbours.data() + unknowns.starts[queue[done + kLead]]);
    for (const int other : unknowns.of(queue[done])) {
      const int known = vertex_of[other];
      const int is_new = known == kUnseen ? 1 : 0;
      graph.neighbours[edges] = vertex_of[other] = known + is_new * (queued - kUnseen);
      queue[queued] = other;
      queued += is_new;
      edges += known != kTwin ? 1 : 0;
    }
    graph.starts[done + 1] = edges;
    graph.weights[done] = unknowns.weights[queue[done]];
  }
  graph.neighbours.resize(edges);
  for (int unknown = 0; unknown < unknowns.size(); ++unknown) {
    if (first[unknown] == unknown) continue;
    vertex_of[unknown] = vertex_of[first[unknown]];
    graph.weights[vertex_of[unknown]] += unknowns.weights[unknown];
  }
}

std::vector<Band> bands_of(const Adjacency& graph) {
  constexpr unsigned kLeastBand = 5000;
  constexpr unsigned kMostBands = 8;
  constexpr double kLeastFreeShare = 0.9;
  const int most = static_cast<int>(std::bit_floor(std::min(graph.size() / kLeastBand, kMostBands)));
  const auto cut = [&](std::int64_t index) { return static_cast<int>(graph.size() * index / most); };
  // For each cut: the end of the neighbours of the vertices before it, and the first of those after it.
  std::vector<int> ends(most + 1);
  std::vector<int> firsts(most + 1, graph.size());
  for (int index = 0; most > 1 && index < most; ++index) {
    int least = cut(index);
    int greatest = cut(index + 1) - 1;
    for (int edge = graph.starts[cut(index)], end = graph.starts[cut(index + 1)]; edge < end; ++edge) {
      least = std::min(least, graph.neighbours[edge]);
      greatest = std::max(greatest, graph.neighbours[edge]);
    }
    firsts[index] = least;
    ends[index + 1] = std::max(ends[index], greatest + 1);
  }
  for (int index = most - 1; index >= 0; --index) firsts[index] = std::min(firsts[index], firsts[index + 1]);

  for (int step = 1; step < most; step *= 2) {
    std::vector<Band> bands;
    int free = 0;
    for (int index = 0; index < most; index += step) {
      const int first_free = std::min(ends[index], cut(index + step));
      bands.push_back(
          {cut(index), cut(index + step), first_free, std::max(first_free, firsts[index + step])});
      free += bands.back().end_free - first_free;
    }
    if (free >= kLeastFreeShare * graph.size()) return bands;
  }
  return {{0, graph.size(), 0, graph.size()}};
}

std::vector<int> inverse_of(std::span<const int> permutation) {
  std::vector<int> positions(permutation.size());
  for (int position = 0; position < std::ssize(permutation); ++position)
    positions[permutation[position]] = position;
  return positions;
}

}  // namespace plait::sparse
