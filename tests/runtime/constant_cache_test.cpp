#include "runtime/constant_cache.hpp"

#include "backends/cpu/backend.hpp"
#include "plait/experimental/compile.hpp"
#include "support/programs.hpp"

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

TEST(ConstantCache, PlansForOtherShapesShareWeightsThatHadToBeFolded) {
  const Array halves = test::Sample().random({128, 128}, DType::float16);
  ConstantCache cache;
  cache.shares_folds = true;
  const auto plan_for = [&](std::int64_t rows) {
    test::Sample s;
    s.output(matmul(s.program, s.random_input({rows, 128}),
                    cast(s.program, s.graph.constant(halves), DType::float32)));
    cpu::Backend backend;
    return compile(*ir::lower(s.graph, s.program), backend, {}, cache);
  };
  const auto first = plan_for(2);
  ASSERT_EQ(first->constants.size(), 1);
  EXPECT_EQ(plan_for(3)->constants.at(0).buffer, first->constants[0].buffer);
}

}  // namespace
}  // namespace plait::runtime
