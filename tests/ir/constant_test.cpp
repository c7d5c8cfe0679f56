#include "ir/constant.hpp"

#include <gtest/gtest.h>

#include "base/memory.hpp"

namespace plait::ir {
namespace {

Buffer derive(WeakCache<std::byte>& cache, const std::string& recipe, const Array& source) {
  return cache.get(Constant::key_of(recipe, {std::make_shared<Constant>(source)}),
                   [] { return allocate(1); });
}

TEST(Constant, SharesWhatIsDerivedFromTheSameWeightsInTheSameWay) {
  WeakCache<std::byte> cache;
  const Array weights = Array::zeros(DType::float32, {1 << 16});
  const Buffer packed = derive(cache, "panels", weights);
  EXPECT_EQ(derive(cache, "panels", weights), packed);
  EXPECT_NE(derive(cache, "points", weights), packed);
  EXPECT_EQ(packed.use_count(), 1);
}

TEST(Constant, IsKnownByValueIfItIsSmall) {
  WeakCache<std::byte> cache;
  const Buffer packed = derive(cache, "copy", Array::from<int>({1}, {7}));
  EXPECT_EQ(derive(cache, "copy", Array::from<int>({1}, {7})), packed);
  EXPECT_NE(derive(cache, "copy", Array::from<int>({1}, {8})), packed);
}

TEST(Constant, IsNotMistakenForOldWeightsAtTheSameAddress) {
  WeakCache<std::byte> cache;
  const std::vector<float> memory(1 << 16);
  const auto tenant = [&] {
    return Array::borrow(DType::float32, {1 << 16}, memory.data(), std::make_shared<int>());
  };
  const Buffer packed = derive(cache, "panels", tenant());
  EXPECT_NE(derive(cache, "panels", tenant()), packed);
}

TEST(Constant, IsComputedOnceWhenReadAndThenFreesItsSources) {
  int computed = 0;
  const auto doubled = [&](const Constant::Sources& sources) {
    ++computed;
    return Array::from<int>({}, {2 * sources[0]->value().values<int>()[0]});
  };
  auto two = std::make_shared<Constant>(
      "double", Constant::Sources{std::make_shared<Constant>(Array::from<int>({}, {1}))}, doubled);
  const std::weak_ptr<Constant> intermediate = two;
  const auto four = std::make_shared<Constant>("double", Constant::Sources{std::move(two)}, doubled);
  const std::string key = Constant::key_of("copy", {four}).name;
  EXPECT_EQ(computed, 0);

  EXPECT_EQ(four->value().values<int>()[0], 4);
  EXPECT_EQ(four->value().values<int>()[0], 4);
  EXPECT_EQ(computed, 2);
  EXPECT_TRUE(intermediate.expired());
  EXPECT_EQ(Constant::key_of("copy", {four}).name, key);
}

}  // namespace
}  // namespace plait::ir
