#include <thread>

#include "graph/front_end.hpp"
#include "support/allocations.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// A network with a step of nearly every kind.
test::Sample small_network() {
  test::Sample s;
  Program& p = s.program;
  const Window same = {.pad_before = {1, 1}, .pad_after = {1, 1}};
  Tensor x = relu(p, conv(p, s.random_input({1, 3, 24, 24}), s.random_constant({32, 3, 3, 3}), same));
  x = add(p, x, conv(p, x, s.random_input({32, 32, 3, 3}), same));
  x = concat({conv(p, x, s.random_constant({32, 1, 3, 3}), same, 32), tanh(p, x)}, 1);
  x = reduce(p, Reduction::mean, max_pool(p, x, {2, 2}), {2});
  x = gather(p, x, s.graph.constant(Array::from<int>({2}, {3, 1})), 2);
  s.output(softmax(p, matmul(p, s.random_constant({10, 64}), x)));
  return s;
}

TEST(Engine, RunAllocatesNothing) {
  const test::Sample sample = small_network();
  for (const Options& options :
       {Options{.threads = 1}, Options{.threads = 3, .math = Math::fast}, Options{.device = "reference"}}) {
    Engine engine = sample.compile(options);
    for (const auto& [name, array] : sample.inputs) engine.bind_input(name, array);
    engine.bind_output("0", Array::zeros(DType::float32, engine.outputs()[0].shape));
    EXPECT_EQ(test::count_allocations([&] { engine.run(); }), 0);
    EXPECT_GT(test::count_allocations([&] { engine.evaluate(sample.inputs); }), 0);
  }
}

TEST(Engine, ClonesRunAtOnceWithTheSameBits) {
  const test::Sample sample = small_network();
  Engine engine = sample.compile({.threads = 2, .math = Math::fast});
  const Array expected = engine.evaluate(sample.inputs).at("0");
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      Engine own = engine.clone();
      for (int i = 0; i < 20; ++i)
        EXPECT_TRUE(test::has_same_bits(own.evaluate(sample.inputs).at("0"), expected));
    });
  }
}

TEST(Engine, RefusesBadBindings) {
  test::Sample sample;
  sample.output(neg(sample.program, sample.input({2}, {1, 2})));
  Engine engine = sample.compile();
  const Array array = sample.inputs.at("0");
  EXPECT_REFUSED(engine.run(), "no array is bound to the input \"0\"");
  EXPECT_REFUSED(engine.evaluate({}), "the input \"0\" is missing");
  EXPECT_REFUSED(engine.bind_input("x", array), "no input named \"x\"; the inputs are [\"0\"]");
  EXPECT_REFUSED(engine.bind_input("0", array.reshape({1, 2})), "must be float32 [2], not float32 [1, 2]");
  EXPECT_REFUSED(engine.bind_output("0", Array::borrow(DType::float32, {2}, array.data())), "read-only");
  engine.bind_input("0", array);
  engine.bind_output("0", array);
  EXPECT_REFUSED(engine.run(), "overlaps");
}

TEST(Engine, RefusesBadOptions) {
  const test::Sample sample = small_network();
  EXPECT_REFUSED(sample.compile({.device = "abacus"}),
                 "no device \"abacus\"; this build has cpu, reference, model");
  EXPECT_REFUSED(sample.compile({.threads = -1}), "threads must be");
  EXPECT_REFUSED(sample.compile({.max_memory = 100'000}), "past the limit of 97.7 KiB");
  EXPECT_REFUSED(sample.compile({.skip_passes = {"plan-memory"}}), "no pass \"plan-memory\" to skip");
}

TEST(Engine, NamesTheNodeThatFailsAndStaysUsable) {
  test::Sample sample;
  const graph::Label label(sample.graph, "lookup");
  sample.output(
      gather(sample.program, sample.constant({2}, {5, 6}), sample.input(Array::from<long>({1}, {1}))));
  Engine engine = sample.compile();
  EXPECT_REFUSED(engine.evaluate({{"0", Array::from<long>({1}, {9})}}), "node \"lookup\": gather: index 9");
  EXPECT_THAT(to_vector<int>(engine.evaluate(sample.inputs).at("0")), ElementsAre(6));
}

TEST(Engine, KeepsItsOwnCopyOfConstants) {
  test::Sample sample;
  const Array weights = Array::from<float>({1}, {2});
  sample.output(mul(sample.program, sample.input({1}, {3}), sample.graph.constant(weights)));
  Engine engine = sample.compile();
  weights.mutable_values<float>()[0] = 100;
  EXPECT_THAT(to_vector<int>(engine.evaluate(sample.inputs).at("0")), ElementsAre(6));
}

TEST(Engine, ProfilesEachStep) {
  test::Sample sample;
  const graph::Label label(sample.graph, "dense");
  sample.output(matmul(sample.program, sample.random_input({4, 5}), sample.random_constant({5, 6})));
  Engine engine = sample.compile();
  engine.bind_input("0", sample.inputs.at("0"));
  engine.bind_output("0", Array::zeros(DType::float32, {4, 6}));
  const std::vector<StepProfile> profile = engine.profile();
  ASSERT_EQ(profile.size(), 1);
  EXPECT_EQ(profile[0].label, "dense");
  EXPECT_EQ(profile[0].flops, 2 * 4 * 5 * 6);
  EXPECT_EQ(profile[0].bytes, 4 * (20 + 30 + 24));
  EXPECT_THAT(engine.describe(), HasSubstr("steps: 1;"));
}

TEST(Engine, CompilesAVeryLongChain) {
  test::Sample sample;
  Tensor x = sample.input({1}, {0});
  for (int i = 0; i < 100'000; ++i) x = add(sample.program, x, 1);
  sample.output(x);
  EXPECT_THAT(to_vector<int>(Engine(sample.graph, sample.program).evaluate(sample.inputs).at("0")),
              ElementsAre(100'000));
}

}  // namespace
}  // namespace plait
