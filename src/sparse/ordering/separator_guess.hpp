// A quick look at the shape of a mesh.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace plait::sparse {

/// It fits in a word, and so can be atomic.
struct alignas(8) SeparatorGuess {
  /// How many vertices cut the graph in two.
  float size = 0;
  /// Otherwise the graph branches out as a tree or a random graph does, and the size may be far too high.
  bool is_mesh = false;
  /// It spreads faster than a plane, but many vertices have fewer neighbours than a solid's, as in a circuit.
  bool is_network = false;
};

/// By the surface of a ball of an eighth of the vertices, which in a mesh of two or three dimensions is about
/// as large as a separator. `neighbours_of(vertex)` lists those.
template <class Neighbours>
SeparatorGuess guess_separator(std::int64_t vertices, std::int64_t edges, const Neighbours& neighbours_of) {
  if (vertices < 64) return {};
  const std::int64_t most_neighbours = 10 * (edges / vertices + 1);  // a hub would bring everything near
  std::vector<bool> is_reached(vertices);
  // In a grid, the very middle of the numbering is on a side.
  std::vector<int> ball = {static_cast<int>(vertices / 2 + std::llround(std::sqrt(vertices) / 2))};
  is_reached[ball[0]] = true;
  std::size_t done = 0;
  int spare = ball[0];
  std::size_t thin = 0;  // the vertices with few neighbours
  const auto surface_at = [&](std::int64_t volume) {
    for (; std::ssize(ball) < volume; ++done) {
      if (done == ball.size()) {  // the start was cut off, as a row that fixes a value is
        while (is_reached[spare]) spare = static_cast<int>((spare + 1) % vertices);
        ball.push_back(spare);
        is_reached[spare] = true;
      }
      const auto& neighbours = neighbours_of(ball[done]);
      if (std::ssize(neighbours) > most_neighbours) continue;
      int degree = 0;
      for (const int other : neighbours) {
        if (!is_reached[other]) ball.push_back(other);
        is_reached[other] = true;
        degree += other != ball[done] ? 1 : 0;
      }
      thin += degree > 0 && degree <= 4 ? 1 : 0;
    }
    return static_cast<double>(ball.size() - done);
  };
  // Eight times the volume has four times the surface in three dimensions, and eight times in a tree.
  const double inner = surface_at(vertices / 64);
  const double outer = surface_at(vertices / 8);
  const bool is_network = outer > 2 * std::sqrt(vertices) && 10 * thin > done;
  return {static_cast<float>(outer), outer < 6 * inner && !is_network, is_network};
}

/// The flops of Cholesky's method after nested dissection, which are much the same in two dimensions and
/// three.
inline double flops_for_separator(double separator) { return 8 * std::pow(separator, 3); }

}  // namespace plait::sparse
