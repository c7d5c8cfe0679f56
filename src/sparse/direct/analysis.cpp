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
[[gnu::flatten]] Adjacency graph_of(const BlockForm& form, const ops::CsrPattern& pattern) {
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

/// Hubs, such as a circuit's supply nets, are left out of the search for an order, and put last. They would
/// be there anyway, and each step near one would cost as much as its degree.
struct Hubs {
  explicit Hubs(const Adjacency& graph) {
    const double most_neighbours = std::max(100.0, 5 * std::sqrt(graph.size()));
    for (int vertex = 0; vertex < graph.size(); ++vertex) {
      if (graph.degree(vertex) > most_neighbours) list.push_back(vertex);
    }
    if (list.empty()) return;
    std::vector<int> renumbered(graph.size(), -1);
    for (int vertex = 0; vertex < graph.size(); ++vertex) {
      if (graph.degree(vertex) > most_neighbours) continue;
      renumbered[vertex] = static_cast<int>(others.size());
      others.push_back(vertex);
    }
    rest = subgraph(graph, others, renumbered);
  }

  std::vector<int> list;
  // If there are any, the other vertices and their graph.
  std::vector<int> others;
  Adjacency rest;
};

}  // namespace

Analysis::Analysis(Csr given_pattern, const Coefficients& values, Staging staging, const Workers& workers)
    : csr(std::move(given_pattern)),
      form(pattern(), values, staging, workers),
      compressed(graph_of(form, pattern()), workers) {
  const Adjacency& graph = compressed.graph;
  const double cycles_per_flop =
      (form.symmetry == Symmetry::none ? 2 : 1) * (values.is_complex ? 4 : 1) / kFlopsPerCycle;
  // The flops from which a dissection repays its own cycles.
  const double least_flops =
      (2500.0 * graph.size() + 400.0 * graph.edges()) / (kSavingByDissection * cycles_per_flop);
  const SeparatorGuess separator =
      guess_separator(graph.size(), graph.edges(), [&](int vertex) { return graph.of(vertex); });
  const double weight = static_cast<double>(csr.rows) / std::max(1, graph.size());
  const bool dissects = separator.is_mesh && flops_for_separator(separator.size * weight) > least_flops;
  tree = tree_for(dissects, workers);
  if (dissects || tree.flops < least_flops) return;
  if (EliminationTree other = tree_for(true, workers); other.flops < tree.flops) tree = std::move(other);
}

EliminationTree Analysis::tree_for(bool dissects, const Workers& workers) const {
  // Each hub may be coupled to every other vertex, so more take longer one by one than all counts do anew.
  constexpr std::size_t kMostAddedHubs = 32;
  const Adjacency& graph = compressed.graph;
  const Hubs hubs(graph);
  const Adjacency& rest = hubs.list.empty() ? graph : hubs.rest;
  Elimination found = dissects && rest.size() > 0 ? Elimination{nested_dissection(rest, workers)}
                                                  : minimum_degree(rest, rest.size(), workers);
  if (!hubs.list.empty()) {
    for (int& vertex : found.order) vertex = hubs.others[vertex];
  }
  if (dissects || !form.weak_pivots.empty() || hubs.list.size() > kMostAddedHubs) {
    found.order.insert(found.order.end(), hubs.list.begin(), hubs.list.end());
    put_weak_pivots_after_partners(found.order);
    found = eliminate_in_order(graph, std::move(found.order));
  } else if (!hubs.list.empty()) {
    eliminate_last(found, graph, hubs.list);
  }
  return {graph, found};
}

// A weak pivot would otherwise be delayed from front to front until they met.
void Analysis::put_weak_pivots_after_partners(std::vector<int>& order) const {
  if (form.weak_pivots.empty()) return;
  const std::vector<int> positions = inverse_of(order);
  std::vector<int> turns(order.size());
  std::ranges::transform(positions, turns.begin(), [](int position) { return 2 * position; });
  for (const auto& [weak, partner] : form.weak_pivots) {
    int& turn = turns[compressed.vertex_of[weak]];
    turn = std::max(turn, 2 * positions[compressed.vertex_of[partner]] + 1);
  }
  // A counting sort, which is stable.
  std::vector<int> next(2 * order.size() + 1);
  for (const int turn : turns) ++next[turn + 1];
  std::partial_sum(next.begin(), next.end(), next.begin());
  for (const int vertex : std::vector(order)) order[next[turns[vertex]]++] = vertex;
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
