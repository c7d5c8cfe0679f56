#include "sparse/direct/analysis.hpp"

#include <numeric>

#include "sparse/direct/costs.hpp"
#include "sparse/ordering/orders.hpp"
#include "sparse/ordering/separator_guess.hpp"

namespace plait::sparse {
namespace {

/// Dissection saves this share of the flops in a solid, and takes three times as long as minimum degree to
/// find.
constexpr double kSavingByDissection = 0.5;

/// The graph of the entries within stages, and of their mirror images.
Adjacency graph_of(const BlockForm& form, const ops::CsrPattern& pattern) {
  if (form.is_singular) return {};
  const std::vector<BlockForm::LoneEntry>& extra = form.lone_entries;
  Adjacency graph{
      {0}, std::vector<int>(pattern.columns.size() + extra.size()), std::vector<int>(pattern.cols, 1)};
  graph.starts.reserve(pattern.cols + 1);
  auto next = extra.begin();
  int edges = 0;
  for (int i = 0; i < pattern.cols; ++i) {
    for (const int j : pattern.row(form.matching.rows[i])) {
      graph.neighbours[edges] = j;
      edges += i != j && form.is_within_stage(i, j) ? 1 : 0;
    }
    for (; next != extra.end() && next->column == i; ++next) graph.neighbours[edges++] = next->row;
    graph.starts.push_back(edges);
  }
  graph.neighbours.resize(edges);
  return graph;
}

/// Orders the graph without its hubs, such as a circuit's supply nets, and puts those last. They would be
/// there anyway, and each step near one would cost as much as its degree.
template <class Order>
std::vector<int> order_without_hubs(const Adjacency& graph, const Order& order_of) {
  const double most_neighbours = std::max(100.0, 5 * std::sqrt(graph.size()));
  std::vector<int> hubs;
  std::vector<int> rest;
  std::vector<int> renumbered(graph.size(), -1);
  for (int vertex = 0; vertex < graph.size(); ++vertex) {
    if (graph.degree(vertex) > most_neighbours) {
      hubs.push_back(vertex);
    } else {
      renumbered[vertex] = static_cast<int>(rest.size());
      rest.push_back(vertex);
    }
  }
  if (rest.empty()) return hubs;
  if (hubs.empty()) return order_of(graph);
  std::vector<int> order = order_of(subgraph(graph, rest, renumbered));
  for (int& vertex : order) vertex = rest[vertex];
  order.insert(order.end(), hubs.begin(), hubs.end());
  return order;
}

}  // namespace

Analysis::Analysis(Csr given_pattern, const Coefficients& values, Staging staging, const Workers& workers)
    : csr(std::move(given_pattern)), form(pattern(), values, staging), compressed(graph_of(form, pattern())) {
  const Adjacency& graph = compressed.graph;
  const auto order_by = [&](bool dissects) {
    return tree_for(order_without_hubs(graph, [&](const Adjacency& rest) {
      return dissects ? nested_dissection(rest, workers) : minimum_degree(rest, rest.size());
    }));
  };
  const double cycles_per_flop =
      (form.symmetry == Symmetry::none ? 2 : 1) * (values.is_complex ? 4 : 1) / kFlopsPerCycle;
  // The flops from which a dissection repays its own cycles.
  const double least_flops =
      (2500.0 * graph.size() + 400.0 * graph.edges()) / (kSavingByDissection * cycles_per_flop);
  const auto [separator, is_mesh] =
      guess_separator(graph.size(), graph.edges(), [&](int vertex) { return graph.of(vertex); });
  const double weight = static_cast<double>(csr.rows) / std::max(1, graph.size());
  const bool dissects = is_mesh && flops_for_separator(separator * weight) > least_flops;
  tree = order_by(dissects);
  if (dissects || tree.flops < least_flops) return;
  if (EliminationTree other = order_by(true); other.flops < tree.flops) tree = std::move(other);
}

// A weak pivot waits for its partner. It would otherwise be delayed from front to front until they met.
EliminationTree Analysis::tree_for(std::vector<int> order) const {
  if (!form.weak_pivots.empty()) {
    const std::vector<int> positions = inverse_of(order);
    std::vector<int> turns(order.size());
    std::ranges::transform(positions, turns.begin(), [](int position) { return 2 * position; });
    for (const auto& [weak, partner] : form.weak_pivots) {
      int& turn = turns[compressed.vertex_of[weak]];
      turn = std::max(turn, 2 * positions[compressed.vertex_of[partner]] + 1);
    }
    std::ranges::stable_sort(order, {}, [&](int vertex) { return turns[vertex]; });
  }
  return {compressed.graph, order};
}

std::vector<int> Analysis::unknowns_of(std::span<const int> vertices) const {
  std::vector<int> next(vertices.size());
  for (int count = 0; const int vertex : vertices)
    next[vertex] = std::exchange(count, count + compressed.graph.weights[vertex]);
  std::vector<int> unknowns(compressed.vertex_of.size());
  for (int unknown = 0; unknown < std::ssize(unknowns); ++unknown)
    unknowns[next[compressed.vertex_of[unknown]]++] = unknown;
  return unknowns;
}

}  // namespace plait::sparse
