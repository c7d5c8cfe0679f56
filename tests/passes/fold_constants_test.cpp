// Large constants are folded lazily, which must change no result and no error.
#include "support/programs.hpp"
#include "support/refusal.hpp"

namespace plait::passes {
namespace {

constexpr std::int64_t kLazyLength = 5000;

Tensor lazy_zeros(test::Sample& s) { return s.graph.constant(Array::zeros(DType::int32, {kLazyLength})); }

TEST(LazyFolding, LeavesAFaultInABranchUntilItIsTaken) {
  test::Sample s;
  const Tensor result = s.graph.variable(DType::int32, {kLazyLength});
  Program branch;
  copy(branch, div(branch, add(branch, lazy_zeros(s), 1), lazy_zeros(s)), result);
  if_else(s.program, s.graph.input("taken", DType::boolean, {}), branch, Program());
  s.output(result);
  Engine engine = s.compile();
  EXPECT_EQ(engine.evaluate({{"taken", Array::from<bool>({}, {false})}}).at("0").values<int>()[0], 0);
  EXPECT_REFUSED(engine.evaluate({{"taken", Array::from<bool>({}, {true})}}), "division by zero");
}

TEST(LazyFolding, ComputesEachLinkOfALongChainOfDiamondsOnce) {
  constexpr int kLinks = 600;
  test::Sample s;
  Tensor x = lazy_zeros(s);
  for (int link = 0; link < kLinks; ++link) x = maximum(s.program, x, add(s.program, x, 1));
  s.output(x);
  Engine engine(s.graph, s.program);
  EXPECT_EQ(engine.evaluate({}).at("0").values<int>().back(), kLinks);
}

}  // namespace
}  // namespace plait::passes
