#include <numeric>

#include "support/programs.hpp"

namespace plait {
namespace {

TEST(Mapping, LaterCallsOverrideAndViewsSeeTheirOwnOrder) {
  Graph graph({.tiles = 3});
  const Tensor x = graph.variable(DType::float16, {2, 4}, "x");
  graph.set_tile(x.slice(1, 0, 3), 1);
  graph.set_tile(x[1].slice(0, 1, 4), 2);
  EXPECT_EQ(graph.tile_mapping(x), (TileMapping{{}, {{0, 3}, {4, 5}}, {{5, 8}}}));
  EXPECT_EQ(graph.tile_mapping(x.transpose()), (TileMapping{{}, {{0, 3}, {4, 5}}, {{3, 4}, {5, 6}, {7, 8}}}));
  EXPECT_REFUSED(graph.set_tile(x[1], 3), "elements [4, 8) of the variable \"x\": tile 3 is out of range");
}

TEST(Mapping, LinearMappingHonoursItsGrain) {
  Graph graph({.tiles = 4});
  const Tensor x = graph.variable(DType::int8, {10});
  graph.map_linearly(x);
  EXPECT_EQ(graph.tile_mapping(x), (TileMapping{{{0, 3}}, {{3, 6}}, {{6, 9}}, {{9, 10}}}));
  graph.map_linearly(x, 5, 4);
  EXPECT_EQ(graph.tile_mapping(x), (TileMapping{{{0, 8}}, {{8, 10}}, {}, {}}));
}

/// Element i of a variable is put on tile i, and given the value i. Any view must then show the same in both.
TEST(Mapping, FollowsElementsThroughAnyViews) {
  for (int seed = 0; seed < 200; ++seed) {
    test::Sample s(seed);
    std::vector<Tensor> views;
    for (int first : {0, 12}) {
      std::vector<float> numbers(12);
      std::iota(numbers.begin(), numbers.end(), first);
      views.push_back(s.constant({3, 4}, numbers));
      for (int i = 0; i < 12; ++i) s.graph.set_tile(views.back().flatten()[i], first + i);
    }
    for (int step = 0; step < 6; ++step) {
      const Tensor x = views[s.pick(0, std::ssize(views) - 1)];
      const Tensor y = views.back();
      const int axis = static_cast<int>(s.pick(0, 1));
      const std::vector<Tensor> choices = {
          y.transpose().reshape({3, 4}), y.flip(axis), concat({x, y}, axis).slice(axis, 1, 1 + x.dim(axis)),
          concat({x, y.slice(axis, 0, 0), y}, axis).slice(axis, 0, 2 * x.dim(axis), 2),
          y[1].broadcast_to({3, 4})};
      views.push_back(choices[s.pick(0, 4)]);
    }
    std::vector<double> tiles(12);
    const TileMapping mapping = s.graph.tile_mapping(views.back());
    for (int tile = 0; tile < 24; ++tile) {
      for (const auto [begin, end] : mapping[tile])
        std::fill(tiles.begin() + begin, tiles.begin() + end, tile);
    }
    ASSERT_EQ(tiles, values_of(s, views.back())) << seed;
  }
}

}  // namespace
}  // namespace plait
