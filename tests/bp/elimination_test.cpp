#include "bp/elimination.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace plait::bp {
namespace {

using Adjacency = std::vector<std::set<std::int32_t>>;

/// Variable 0 is a hub, with too many neighbours to be scored at first.
Adjacency random_graph_with_hub(std::int32_t count, std::minstd_rand& random) {
  Adjacency graph(count);
  for (std::int32_t a = 1; a < count; ++a) {
    for (const std::size_t b : std::initializer_list<std::size_t>{0, random() % a, random() % a}) {
      graph[a].insert(static_cast<std::int32_t>(b));
      graph[b].insert(a);
    }
  }
  return graph;
}

int weighted_fill(const Adjacency& graph, const std::vector<std::int32_t>& states, std::int32_t variable) {
  int fill = 0;
  for (const std::int32_t a : graph[variable]) {
    for (const std::int32_t b : graph[variable])
      fill += a < b && !graph[a].contains(b) ? states[a] * states[b] : 0;
  }
  return fill;
}

TEST(Elimination, TheFirstAttemptAlwaysTakesTheLeastFill) {
  constexpr std::int32_t kCount = 90;
  for (std::uint32_t seed = 1; seed <= 5; ++seed) {
    std::minstd_rand random(seed);
    Adjacency graph = random_graph_with_hub(kCount, random);
    Neighbors neighbors;
    std::vector<std::int32_t> states;
    std::set<std::int32_t> left;
    for (const std::set<std::int32_t>& own : graph) {
      left.insert(static_cast<std::int32_t>(neighbors.size()));
      neighbors.emplace_back(own.begin(), own.end());
      states.push_back(static_cast<std::int32_t>(2 + random() % 3));
    }

    const Elimination found = find_elimination(neighbors, states, {1e30, 1e9, 0, 0, 0, 0});
    ASSERT_TRUE(found.is_complete);
    for (const std::int32_t chosen : found.order) {
      const int fill = weighted_fill(graph, states, chosen);
      for (const std::int32_t other : left) ASSERT_LE(fill, weighted_fill(graph, states, other));
      left.erase(chosen);
      for (const std::int32_t other : graph[chosen]) {
        graph[other].insert(graph[chosen].begin(), graph[chosen].end());
        graph[other].erase(other);
        graph[other].erase(chosen);
      }
    }
  }
}

}  // namespace
}  // namespace plait::bp
