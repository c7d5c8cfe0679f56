// A callback's exception comes out unchanged, and what called it is none the worse.
#include <gtest/gtest.h>

#include "base/element.hpp"
#include "plait/bp.hpp"
#include "support/allocations.hpp"

namespace plait {
namespace {

struct Enough {};

TEST(Callbacks, MayEndAnInference) {
  bp::FactorGraph chain;
  chain.add_variables(3, 2);
  chain.add_tables(Array::from<int>({2, 2}, {0, 1, 1, 2}), Array::from<double>({2, 2}, {1, 2, 3, 4}));
  for (const bp::Method method : {bp::Method::bp, bp::Method::exact}) {
    const bp::Solver solver(chain, {.method = method});
    const std::vector<double> before = to_vector<double>(*solver.run().marginals);
    EXPECT_THROW(solver.run({.evidence = {{0, 1}}}, [](std::int64_t, double) { throw Enough(); }), Enough);
    EXPECT_EQ(to_vector<double>(*solver.run().marginals), before);
  }
}

TEST(Callbacks, MayEndACompilationAtAnyPass) {
  Graph graph;
  Program program;
  const Tensor x = graph.input("x", DType::float32, {2, 2});
  graph.output("y", relu(program, matmul(program, x, x)));
  int passes = 0;
  const Engine whole(graph, program, {.after_pass = [&](const PassReport&) { ++passes; }});
  ASSERT_GT(passes, 1);
  for (int last = 0; last < passes; ++last) {
    int seen = 0;
    const auto after_pass = [&](const PassReport&) {
      if (seen++ == last) throw Enough();
    };
    const std::int64_t blocks = test::blocks_in_use();
    EXPECT_THROW(Engine(graph, program, {.after_pass = after_pass}), Enough);
    EXPECT_EQ(test::blocks_in_use(), blocks);
  }
}

}  // namespace
}  // namespace plait
