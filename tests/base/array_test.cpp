#include "plait/array.hpp"

#include <cmath>

#include "base/element.hpp"
#include "base/shape.hpp"
#include "support/refusal.hpp"

namespace plait {
namespace {

using ::testing::ElementsAre;

TEST(Array, CopiesShareElements) {
  const Array array = Array::from<int>({2, 2}, {1, 2, 3, 4});
  array.reshape({4}).mutable_values<int>()[3] = 9;
  EXPECT_THAT(to_vector<int>(array), ElementsAre(1, 2, 3, 9));
}

TEST(Array, RefusesMisuse) {
  const float value = 1;
  EXPECT_REFUSED(Array::from<float>({2, 2}, {1}), "[2, 2] needs 4 elements, not 1");
  EXPECT_REFUSED(Array::zeros(DType::int32, {1}).values<float>(), "holds int32, not float32");
  EXPECT_REFUSED(Array::borrow(DType::float32, {}, &value).mutable_data(), "read-only");
  EXPECT_REFUSED(Array::zeros(DType::float32, {-1}), "negative extent");
  EXPECT_REFUSED(Array::zeros(DType::float32, {1 << 20, 1 << 20, 16}), "past this machine's limit");
  EXPECT_REFUSED(Array::zeros(DType::float32, {0, 1LL << 40, 1LL << 40}), "too large");
}

TEST(Shape, BroadcastsLikeNumPy) {
  EXPECT_THAT(broadcast_shapes({8, 1, 6, 1}, {7, 1, 5}), ElementsAre(8, 7, 6, 5));
  EXPECT_THAT(broadcast_shapes({1}, {2, 0}), ElementsAre(2, 0));
  EXPECT_REFUSED(broadcast_shapes({2, 3}, {2}), "[2, 3] and [2] do not broadcast");
}

TEST(Convert, SaturatesFloats) {
  EXPECT_EQ(convert<std::int32_t>(3e9F), 2147483647);
  EXPECT_EQ(convert<std::uint8_t>(-3.0), 0);
  EXPECT_EQ(convert<std::int64_t>(-2.9), -2);
  EXPECT_EQ(convert<std::int16_t>(std::nan("")), 0);
}

}  // namespace
}  // namespace plait
