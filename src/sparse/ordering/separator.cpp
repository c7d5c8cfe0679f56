// A multilevel vertex separator (Karypis and Kumar): contract the graph by matchings, grow a separator in the
// smallest graph, and improve it in each finer one by the moves of Fiduccia and Mattheyses.
#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <utility>

#include "base/interruption.hpp"
#include "sparse/ordering/orders.hpp"

namespace plait::sparse {
namespace {

constexpr int kCoarsestVertices = 80;
/// The most of the weight that one side may have.
constexpr double kHeaviestSide = 0.7;
/// Separators that are grown in the smallest graph.
constexpr int kSeeds = 4;
/// A pass gives up after this many moves that gain nothing.
constexpr int kMostIdleMoves = 300;

using Random = std::minstd_rand;

/// A graph in which matched vertices of a finer one are joined.
struct Contraction {
  /// `fine_strengths` are empty if all are 1.
  Contraction(const Adjacency& fine, std::span<const int> fine_strengths, int heaviest)
      : vertex_of(fine.size(), -1) {
    const auto strength = [&](int edge) { return fine_strengths.empty() ? 1 : fine_strengths[edge]; };
    std::vector<std::array<int, 2>> pairs;
    pairs.reserve(fine.size());
    for (int vertex = 0; vertex < fine.size(); ++vertex) {
      if (vertex_of[vertex] >= 0) continue;
      // Strong edges to light vertices make compact clusters of like weights.
      int mate = vertex;
      float best = 0;
      for (int edge = fine.starts[vertex]; edge < fine.starts[vertex + 1]; ++edge) {
        const int other = fine.neighbours[edge];
        const int weight = fine.weights[other];
        const bool is_free = vertex_of[other] < 0 && weight + fine.weights[vertex] <= heaviest;
        const float rating = is_free ? static_cast<float>(strength(edge)) / static_cast<float>(weight) : 0;
        mate = rating > best ? other : mate;
        best = std::max(best, rating);
      }
      vertex_of[vertex] = vertex_of[mate] = static_cast<int>(pairs.size());
      pairs.push_back({vertex, mate});
    }

    // The spare place takes the edges within a pair.
    graph.neighbours.resize(fine.edges() + 2);
    strengths.resize(fine.edges() + 2);
    graph.starts.reserve(pairs.size() + 1);
    graph.weights.reserve(pairs.size());
    std::vector<int> places(pairs.size(), -1);
    int edges = 0;
    for (const auto [first, second] : pairs) {
      const int start = edges;
      places[vertex_of[first]] = fine.edges() + 1;
      const auto add_edges_of = [&](int vertex) {
        for (int edge = fine.starts[vertex]; edge < fine.starts[vertex + 1]; ++edge) {
          const int other = vertex_of[fine.neighbours[edge]];
          const bool is_new = places[other] < start;
          const int place = is_new ? edges : places[other];
          places[other] = place;
          graph.neighbours[place] = other;
          strengths[place] += strength(edge);
          edges += is_new ? 1 : 0;
        }
      };
      add_edges_of(first);
      if (second != first) add_edges_of(second);
      places[vertex_of[first]] = -1;
      graph.starts.push_back(edges);
      graph.weights.push_back(fine.weights[first] + (second != first ? fine.weights[second] : 0));
    }
    graph.neighbours.resize(edges);
  }

  Adjacency graph;
  std::vector<int> strengths;  ///< How many of the original's edges each edge stands for.
  std::vector<int> vertex_of;  ///< For each vertex of the finer graph.
};

class Bisection {
 public:
  /// The left side grows breadth first from `seed`, with the separator as its frontier.
  Bisection(const Adjacency& graph, int seed) : graph_(&graph), sides_(graph.size(), Side::right) {
    weight(Side::right) = std::reduce(graph.weights.begin(), graph.weights.end());
    const auto reach = [&](int vertex) {
      if (sides_[vertex] != Side::right) return;
      move(vertex, Side::separator);
      separator_.push_back(vertex);
    };
    for (std::size_t done = 0; weight(Side::left) < weight(Side::right); ++done) {
      for (; done == separator_.size(); seed = (seed + 1) % graph.size()) reach(seed);
      const int vertex = separator_[done];
      move(vertex, Side::left);
      std::ranges::for_each(graph.of(vertex), reach);
    }
    refine();
  }

  /// Takes the sides from the bisection of a contraction of `graph`.
  Bisection(const Adjacency& graph, const Bisection& coarse, std::span<const int> vertex_of)
      : graph_(&graph), sides_(graph.size()), weights_(coarse.weights_) {
    for (int vertex = 0; vertex < graph.size(); ++vertex) {
      sides_[vertex] = coarse.sides_[vertex_of[vertex]];
      if (sides_[vertex] == Side::separator) separator_.push_back(vertex);
    }
    refine();
  }

  /// The separator's weight, for the weights that it separates. Any lopsided split costs more than any other.
  double cost() const {
    const double left = weights_[0];
    const double right = weights_[1];
    const double share = std::max(left, right) / std::max(1.0, left + right);
    if (share > kHeaviestSide || left == 0) return 1e10 * (1 + share);
    return (weights_[2] + 0.1) / (left * right);
  }

  std::vector<Side> take_sides() { return std::move(sides_); }

 private:
  int& weight(Side side) { return weights_[static_cast<int>(side)]; }

  void move(int vertex, Side side) {
    weight(sides_[vertex]) -= graph_->weights[vertex];
    weight(side) += graph_->weights[vertex];
    sides_[vertex] = side;
  }

  void refine() {
    constexpr int kMostPasses = 6;
    std::vector<int> gains(graph_->size());
    bool is_left = weight(Side::left) < weight(Side::right);
    for (int pass = 0, idle = 0; pass < kMostPasses && idle < 2; ++pass, is_left = !is_left) {
      const bool has_gained =
          is_left ? push(Side::left, Side::right, gains) : push(Side::right, Side::left, gains);
      idle = has_gained ? 0 : idle + 1;
    }
  }

  /// Moves the separator away from `into`, a vertex at a time, and goes back to where it cost least.
  bool push(Side into, Side from, std::vector<int>& gains) {
    std::erase_if(separator_, [&](int vertex) { return sides_[vertex] != Side::separator; });
    // By gain, and then the latest first, which keeps the moves together. Gains only rise, so an outdated
    // entry comes up after its vertex has left.
    std::vector<std::pair<std::int64_t, int>> heap;
    heap.reserve(4 * separator_.size());
    std::int64_t turn = 0;
    const auto offer = [&](int vertex) {
      heap.emplace_back(std::int64_t{gains[vertex]} * (std::int64_t{1} << 32) + turn++, vertex);
      std::ranges::push_heap(heap, {}, &std::pair<std::int64_t, int>::first);
    };
    const auto measure = [&](int vertex) {
      int gain = graph_->weights[vertex];
      for (const int other : graph_->of(vertex)) gain -= sides_[other] == from ? graph_->weights[other] : 0;
      gains[vertex] = gain;
      offer(vertex);
    };
    std::ranges::for_each(separator_, measure);

    std::vector<int> moved;  // since the least cost
    const double first_cost = cost();
    double least_cost = first_cost;
    const auto patience = std::min<std::int64_t>(kMostIdleMoves, 20 + std::ssize(separator_) / 2);
    for (int idle = 0; !heap.empty() && idle < patience;) {
      std::ranges::pop_heap(heap, {}, &std::pair<std::int64_t, int>::first);
      const int vertex = heap.back().second;
      heap.pop_back();
      if (sides_[vertex] != Side::separator) continue;
      move(vertex, into);
      moved.push_back(vertex);
      for (const int pulled : graph_->of(vertex)) {
        if (sides_[pulled] != from) continue;
        move(pulled, Side::separator);
        moved.push_back(pulled);
        separator_.push_back(pulled);
        measure(pulled);
        for (const int other : graph_->of(pulled)) {
          if (sides_[other] != Side::separator) continue;
          gains[other] += graph_->weights[pulled];
          offer(other);
        }
      }
      ++idle;
      if (cost() < least_cost) {
        least_cost = cost();
        moved.clear();
        idle = 0;
      } else if (weight(into) > kHeaviestSide * (weight(into) + weight(from))) {
        break;
      }
    }
    for (; !moved.empty(); moved.pop_back())
      move(moved.back(), sides_[moved.back()] == into ? Side::separator : from);
    return least_cost < first_cost;
  }

  const Adjacency* graph_;
  std::vector<Side> sides_;
  std::array<int, 3> weights_{};
  std::vector<int> separator_;  // and perhaps some vertices that have left it
};

Bisection bisect(const Adjacency& graph, std::span<const int> strengths, Random& random) {
  poll_interruption();
  if (graph.size() > kCoarsestVertices) {
    const int heaviest =
        1 + std::reduce(graph.weights.begin(), graph.weights.end()) / (kCoarsestVertices / 2);
    const Contraction coarse(graph, strengths, heaviest);
    if (coarse.graph.size() < 0.9 * graph.size())
      return {graph, bisect(coarse.graph, coarse.strengths, random), coarse.vertex_of};
  }
  const auto grow = [&] { return Bisection(graph, static_cast<int>(random() % graph.size())); };
  Bisection best = grow();
  for (int seed = 1; seed < kSeeds; ++seed) {
    if (Bisection next = grow(); next.cost() < best.cost()) best = std::move(next);
  }
  return best;
}

}  // namespace

std::vector<Side> find_separator(const Adjacency& graph) {
  Random random;  // NOLINT(bugprone-random-generator-seed): the order must repeat
  return bisect(graph, {}, random).take_sides();
}

}  // namespace plait::sparse
