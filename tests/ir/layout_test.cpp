#include "plait/experimental/layout.hpp"

#include <algorithm>
#include <map>

#include "ops/reference.hpp"
#include "support/programs.hpp"

namespace plait::ir {
namespace {

using ::testing::ElementsAre;

TEST(Layout, FeatureAndKernelLayoutsDifferOnlyInStrides) {
  EXPECT_THAT(Layout::row_major({2, 3, 4, 5}).strides, ElementsAre(60, 20, 5, 1));
  EXPECT_THAT(Layout::channels_last({2, 3, 4, 5}).strides, ElementsAre(60, 1, 15, 3));
  EXPECT_THAT(Layout::channels_last({2, 3, 4, 5}).order(), ElementsAre(0, 2, 3, 1));
  EXPECT_EQ(Layout::channels_last({2, 3, 4, 5}).at(Shape{1, 2, 3, 4}), 119);
  EXPECT_EQ(Layout::channels_last({1, 3, 1, 1}), Layout::row_major({1, 3, 1, 1}));
}

TEST(Layout, KnowsItsBoundsAndGaps) {
  const Layout matrix = Layout::row_major({3, 4});
  EXPECT_EQ(matrix.slice(1, 3, 2, -2).bounds(), std::pair(1L, 12L));
  EXPECT_TRUE(matrix.slice(0, 1, 2).is_dense());
  EXPECT_FALSE(matrix.slice(1, 1, 2).is_dense());
  EXPECT_FALSE(matrix.slice(0, 2, 3, -1).is_dense());
  EXPECT_FALSE(matrix.broadcast_to({2, 3, 4}).is_dense());
}

TEST(Layout, ReshapesOnlyWhereStridesAllow) {
  const Layout map = Layout::channels_last({1, 6, 4, 5});
  EXPECT_THAT(map.reshape({2, 3, 20}).value().strides, ElementsAre(3, 1, 6));
  EXPECT_EQ(map.reshape({120}), std::nullopt);
}

Layout shuffled(test::Sample& dice, const Shape& shape) {
  std::vector<int> order;
  for (int axis = 0; axis < std::ssize(shape); ++axis) order.insert(order.begin() + dice.pick(0, axis), axis);
  return Layout::ordered(shape, order);
}

TEST(Layout, AViewThatFollowsItsDataSeesTheSameElements) {
  int followed = 0;
  for (int seed = 0; seed < 2000; ++seed) {
    test::Sample dice(seed);
    const Shape shape = {dice.pick(1, 4), dice.pick(1, 4), dice.pick(1, 4)};
    const Layout from = shuffled(dice, shape);
    const Layout to = shuffled(dice, shape);
    Layout view = shuffled(
        dice, dice.one_in(2) ? Shape{shape[0] * shape[1], shape[2]} : from.permute(from.order()).shape);
    const std::int64_t start = dice.pick(0, view.shape[0] - 1);
    view = dice.one_in(2) ? view.slice(0, start, view.shape[0] - start)
                          : view.slice(0, start, start / 2 + 1, -2);

    const std::optional<Layout> moved = view.follow(from, to);
    if (!moved) continue;
    ++followed;
    std::map<std::int64_t, std::int64_t> destination;
    ops::for_each_index(shape, [&](const ops::Index& i) { destination[from.at(i)] = to.at(i); });
    ops::for_each_index(view.shape,
                        [&](const ops::Index& i) { ASSERT_EQ(moved->at(i), destination.at(view.at(i))); });
  }
  EXPECT_GT(followed, 1000);
}

}  // namespace
}  // namespace plait::ir
