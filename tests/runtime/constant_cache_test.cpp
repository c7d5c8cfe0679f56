#include "runtime/constant_cache.hpp"

#include <gtest/gtest.h>

namespace plait::runtime {
namespace {

Buffer get(ConstantCache& cache, const std::string& recipe, const Array& source) {
  const ir::Bag bag(source);
  return cache.get(recipe, std::array{&bag}, [] { return allocate(1); });
}

TEST(ConstantCache, SharesWhatIsDerivedFromTheSameWeightsInTheSameWay) {
  ConstantCache cache;
  const Array weights = Array::zeros(DType::float32, {1 << 16});
  const Buffer packed = get(cache, "panels", weights);
  EXPECT_EQ(get(cache, "panels", weights), packed);
  EXPECT_NE(get(cache, "points", weights), packed);
  EXPECT_EQ(packed.use_count(), 1);
}

TEST(ConstantCache, KnowsSmallConstantsByValue) {
  ConstantCache cache;
  const Buffer packed = get(cache, "copy", Array::from<int>({1}, {7}));
  EXPECT_EQ(get(cache, "copy", Array::from<int>({1}, {7})), packed);
  EXPECT_NE(get(cache, "copy", Array::from<int>({1}, {8})), packed);
}

TEST(ConstantCache, IsNotFooledByNewWeightsAtAnOldAddress) {
  ConstantCache cache;
  const std::vector<float> memory(1 << 16);
  const auto tenant = [&] {
    return Array::borrow(DType::float32, {1 << 16}, memory.data(), std::make_shared<int>());
  };
  const Buffer packed = get(cache, "panels", tenant());
  EXPECT_NE(get(cache, "panels", tenant()), packed);
}

}  // namespace
}  // namespace plait::runtime
