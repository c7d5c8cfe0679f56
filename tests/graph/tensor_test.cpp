#include "graph/front_end.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::ElementsAre;

class Views : public ::testing::Test, protected test::Sample {
 protected:
  std::vector<double> of(const Tensor& tensor) { return values_of(*this, tensor); }
  const Tensor x_ = input({2, 3}, {1, 2, 3, 4, 5, 6});
};

TEST_F(Views, Compose) {
  EXPECT_THAT(of(x_.transpose()), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(of(x_.slice(1, 0, 3, 2).flip(0)), ElementsAre(4, 6, 1, 3));
  EXPECT_THAT(of(x_.slice(1, 1, 2).broadcast_to({2, 2})), ElementsAre(2, 2, 5, 5));
  EXPECT_THAT(of(x_.slice(1, 3, 3)), ElementsAre());
}

TEST_F(Views, MayDefyStrides) {
  EXPECT_THAT(of(x_.transpose().reshape({-1}).slice(0, 1, 4)), ElementsAre(4, 2, 5));
  EXPECT_THAT(of(concat({x_, x_.slice(1, 0, 1)}, -1).flip(1)), ElementsAre(1, 3, 2, 1, 4, 6, 5, 4));
}

TEST_F(Views, RefuseBadArguments) {
  EXPECT_REFUSED(x_.reshape({4, -1}), "cannot reshape [2, 3], of 6 elements, to [4, -1]");
  EXPECT_REFUSED(x_.permute({0, 0}), "not an order of the axes");
  EXPECT_REFUSED(x_.slice(1, 2, 4), "cannot slice [2, 4)");
  EXPECT_REFUSED(x_.broadcast_to({3}), "cannot broadcast [2, 3] to [3]");
  EXPECT_REFUSED(concat({x_, x_.transpose()}, 0), "[2, 3] and [3, 2]");
  EXPECT_REFUSED(Tensor().shape(), "empty handle");
}

TEST_F(Views, BelongToOneGraph) {
  const Tensor foreign = Graph().input("x", DType::float32, {2, 3});
  EXPECT_REFUSED(add(program, x_, foreign), "different Graphs");
  EXPECT_REFUSED(graph.output("y", foreign), "another Graph");
  EXPECT_REFUSED(graph.input("0", DType::int8, {}), "already has an input");
}

TEST_F(Views, ACopyOfAProgramIsIndependent) {
  const Tensor first = neg(program, x_);
  Program longer = program;
  output(abs(longer, first));
  EXPECT_REFUSED(compile(), "the result of abs is needed, but another Program computes it");
  EXPECT_EQ(Engine(graph, longer).evaluate(inputs).at("0").values<float>()[5], 6);
}

TEST_F(Views, ValuesAreKnownUnlessTheyDependOnAnInput) {
  const Tensor known = concat({constant({1}, {2}), mul(program, constant({1}, {3}), 4)}, 0);
  EXPECT_THAT(to_vector<int>(graph::known_value(known).value()), ElementsAre(2, 12));
  const Tensor unknown = matmul(program, known, x_);
  EXPECT_FALSE(graph::known_value(unknown));
  EXPECT_THAT(graph::inputs_behind(unknown), ElementsAre("0"));
}

}  // namespace
}  // namespace plait
