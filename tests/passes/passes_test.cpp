// What each pass makes of a small program. That results do not change is checked here and on random programs.
#include <cmath>
#include <numbers>
#include <sstream>

#include "ops/separable.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Passes : public ::testing::Test, protected test::Sample {
 protected:
  void TearDown() override { expect_cpu_agrees(*this, 1e-5, options_); }

  /// The op of each instruction after `pass`, with its attributes.
  std::vector<std::string> ops_after(const std::string& pass) const {
    std::vector<std::string> names;
    std::istringstream lines(ir_after(pass, options_));
    for (std::string line; std::getline(lines, line);) {
      if (!line.starts_with("  ")) continue;
      const std::size_t start = line.find(" = ") + 3;
      names.push_back(line.substr(start, line.find("(%") - start));
    }
    return names;
  }

  Tensor map(std::int64_t channels = 4) { return random_input({1, channels, 5, 5}); }
  Tensor pointwise(const Tensor& x) { return conv(program, x, random_constant({4, x.dim(1), 1, 1})); }
  Tensor batch_norm(const Tensor& x) {
    const auto per_channel = [&] { return random_constant({x.dim(1), 1, 1}); };
    const Tensor normal = div(program, sub(program, x, per_channel()), exp(program, per_channel()));
    return add(program, mul(program, normal, per_channel()), per_channel());
  }

  Options options_;
};

TEST_F(Passes, DeadCodeGoes) {
  const Tensor x = map();
  exp(program, neg(program, x));
  output(abs(program, x));
  EXPECT_THAT(ops_after("remove-dead-code"), ElementsAre("abs", "copy"));
}

TEST_F(Passes, ConstantsFold) {
  const Tensor constant = exp(program, random_constant({5, 5}).transpose().reshape({25})).reshape({5, 5});
  output(add(program, map(), matmul(program, constant, constant)));
  EXPECT_THAT(ops_after("fold-constants"), ElementsAre("add", "copy"));
}

TEST_F(Passes, BatchNormFoldsIntoAConvolution) {
  output(batch_norm(pointwise(map())));
  EXPECT_THAT(ops_after("fold-batch-norm"), ElementsAre("conv<kernel=[1,1] scale>", "add", "copy"));
  EXPECT_THAT(ops_after("fuse-epilogues"), ElementsAre("conv<kernel=[1,1] scale bias>", "copy"));
}

TEST_F(Passes, BatchNormAloneIsRegroupedOnlyUnderFastMathAndAfterItsMeanIsOff) {
  output(batch_norm(neg(program, map())));
  EXPECT_THAT(ops_after("fold-batch-norm"), ElementsAre("neg", "sub", "div", "mul", "add", "copy"));
  options_.math = Math::fast;
  EXPECT_THAT(ops_after("fold-batch-norm"), ElementsAre("neg", "sub", "mul", "add", "copy"));
}

TEST_F(Passes, ALargeMeanDoesNotCancel) {
  options_.math = Math::fast;
  const auto per_channel = [&](float first, float second) { return constant({2, 1}, {first, second}); };
  const Tensor centered =
      sub(program, input({1, 2, 2}, {1e7F + 1, 1e7F - 2, 2019, 2023}), per_channel(1e7F, 2020));
  output(add(program, div(program, centered, per_channel(3, 7)), per_channel(0.1F, 0.2F)));
}

TEST_F(Passes, ABatchNormBeforeAConvolutionJoinsIt) {
  options_.math = Math::fast;
  const Tensor x = map();
  output(add(program, pointwise(relu(program, batch_norm(x))), x));
  EXPECT_THAT(ops_after("fuse-separable"),
              ElementsAre("sub",
                          "separable<depthwise={kernel=[1,1] groups=4 bias clamp=[0,inf]} "
                          "pointwise={kernel=[1,1] residual}>",
                          "copy"));
}

TEST_F(Passes, ASeparablePairIsNotJoinedIfItsMiddleIsWanted) {
  const Tensor middle = conv(program, map(), random_constant({4, 1, 3, 3}), {}, 4);
  output(add(program, pointwise(middle), middle));
  EXPECT_THAT(ops_after("fuse-separable"),
              ElementsAre("conv<kernel=[3,3] groups=4>", "conv<kernel=[1,1] residual>", "copy"));
}

TEST_F(Passes, OnlyAnUnpaddedAverageGoesBeforeAnAffineMapAndOnlyUnderFastMath) {
  const auto biased = [&] { return add(program, pointwise(map(6)), random_constant({4, 1, 1})); };
  output(average_pool(program, biased(), {2, 2}, {.strides = {2, 2}}));
  const std::string first = "conv<kernel=[1,1] bias>";
  const std::string second = "average_pool<kernel=[2,2] stride=[2,2]>";
  EXPECT_THAT(ops_after("hoist-pooling"), ElementsAre(first, second, "copy"));
  options_.math = Math::fast;
  EXPECT_THAT(ops_after("hoist-pooling"), ElementsAre(second, first, "copy"));

  // The check of the results would catch these.
  output(average_pool(program, biased(), {2, 2}, {.strides = {4, 4}, .pad_before = {2, 2}}));
  output(average_pool(program, relu(program, biased()), {2, 2}, {.strides = {2, 2}}));
  output(max_pool(program, biased(), {2, 2}, {.strides = {2, 2}}));
}

TEST(Separable, ItsReferenceLoopIsThatOfTheTwoConvolutions) {
  // Two channels of three pixels, through windows of two: [1*1 + 2*2 + 1, 2*1 + 3*2 + 1] and [4*0 - 5, -6]
  // + 1.
  const ops::Separable op({{{.kernel = 2}}, 2, {.bias = true, .low = -4.5}}, {{{}}, 1, {.bias = true}});
  const std::array arrays = {Array::from<float>({1, 2, 3}, {1, 2, 3, 4, 5, 6}),
                             Array::from<float>({2, 1, 2}, {1, 2, 0, -1}), Array::from<float>({2}, {1, 1}),
                             Array::from<float>({1, 2, 1}, {10, 2}), Array::from<float>({1}, {100})};
  std::array<ir::Layout, 5> layouts;
  std::array<ir::HostView, 5> views{};
  for (std::size_t i = 0; i < arrays.size(); ++i)
    views[i] = ops::view_of(arrays[i], layouts[i] = ir::Layout::row_major(arrays[i].shape()));
  EXPECT_THAT(to_vector<float>(ops::evaluate(op, views)[0]), ElementsAre(60 - 8 + 100, 90 - 9 + 100));
}

TEST_F(Passes, Float16ArithmeticFusesAsFloat32Does) {
  const auto halves = [&](const Shape& shape) { return random_constant(shape, DType::float16); };
  const Tensor x =
      add(program, matmul(program, random_input({3, 7}, DType::float16), halves({7, 9})), halves({9}));
  const Tensor power = reduce(program, Reduction::mean, mul(program, x, x), {1}, true);
  output(cast(program, div(program, x, sqrt(program, add(program, power, 0.25))), DType::float32));
  EXPECT_THAT(ops_after("fuse-epilogues"),
              ElementsAre("cast<dtype=float32>", "matmul<bias>", "rms norm<axis=1 epsilon=0.25>", "copy"));
}

TEST_F(Passes, ADivisionByZeroIsNotFolded) {
  output(div(program, pointwise(map()), constant({4, 1, 1}, {1, 0, 2, 3})));
  EXPECT_THAT(ops_after("fold-batch-norm"), ElementsAre("conv<kernel=[1,1]>", "div", "copy"));
}

TEST_F(Passes, BiasResidualAndClampFuseIntoAProduct) {
  const Tensor product = matmul(program, random_input({3, 7}), random_constant({7, 9}));
  const Tensor residual = tanh(program, random_input({3, 9}));
  output(clamp(program, add(program, residual, add(program, product, random_input({9}))), 0, 0.5));
  EXPECT_THAT(ops_after("fuse-epilogues"),
              ElementsAre("tanh", "matmul<bias residual clamp=[0,0.5]>", "copy"));
}

TEST_F(Passes, NothingFusesPastAClampOrIntoASharedResult) {
  output(add(program, relu(program, pointwise(map())), 1));
  const Tensor shared = pointwise(map());
  output(mul(program, relu(program, shared), shared));
  EXPECT_THAT(ops_after("fuse-epilogues"),
              ElementsAre("conv<kernel=[1,1] clamp=[0,inf]>", "add", "conv<kernel=[1,1]>", "maximum", "mul",
                          "copy", "copy"));
}

TEST_F(Passes, ElementwiseTreesFuseThroughViewsAndDiamonds) {
  const Tensor x = neg(program, map()).transpose();
  output(mul(program, x, tanh(program, x)));
  EXPECT_THAT(ops_after("fuse-elementwise"),
              ElementsAre("elementwise<operands=1 nodes=[[neg,0],[tanh,1],[mul,1,2]]>", "copy"));
}

TEST_F(Passes, ABroadcastValueIsComputedOnce) {
  output(add(program, map(), exp(program, random_input({5}))));
  EXPECT_THAT(ops_after("fuse-elementwise"), ElementsAre("exp", "add", "copy"));
}

TEST_F(Passes, AnActivationJoinsItsProduct) {
  const Tensor y = pointwise(map());
  output(mul(program, y, tanh(program, y)));
  EXPECT_THAT(ops_after("fuse-activations"),
              ElementsAre("conv<kernel=[1,1] activation={operands=1 nodes=[[tanh,0],[mul,0,1]]}>", "copy"));
}

TEST_F(Passes, AGateJoinsTheLaterOfItsProducts) {
  const Tensor x = random_input({2, 3, 7});
  const Tensor gate = tanh(program, matmul(program, x, random_constant({7, 9})));
  output(mul(program, gate, matmul(program, x, random_constant({7, 9}))));
  EXPECT_THAT(ops_after("fuse-activations"),
              ElementsAre("matmul", "matmul<activation={operands=2 nodes=[[tanh,1],[mul,2,0]]}>", "copy"));
}

TEST_F(Passes, AProductThatIsWantedTooKeepsItsValues) {
  const Tensor y = pointwise(map());
  output(y);
  output(tanh(program, y));
  EXPECT_THAT(ops_after("fuse-activations"), Contains("tanh"));
}

TEST_F(Passes, WhatIsPaddedIsWrittenIntoPlace) {
  const Tensor padded =
      pad(program, neg(program, random_input({2, 40, 60})), {0, 1, 3}, {1, 0, 2}, PadMode::constant, 7);
  output(cumsum(program, padded, 1));
  EXPECT_THAT(ops_after("alias-concats"), AllOf(Contains("neg"), Not(Contains(HasSubstr("pad")))));
}

TEST_F(Passes, AResidualFusesThroughAReshape) {
  const Tensor product = matmul(program, random_input({6, 7}), random_constant({7, 9}));
  output(relu(program, add(program, product.reshape({2, 3, 9}), random_input({2, 3, 9}))));
  EXPECT_THAT(ops_after("fuse-epilogues"), ElementsAre("matmul<residual clamp=[0,inf]>", "copy"));
}

TEST_F(Passes, FusedOpsWithoutAKernelAreDecomposedOrElseRunTheirOwnLoops) {
  const auto doubles = [&](const Shape& shape) { return random_input(shape, DType::float64); };
  const auto mean = [&](const Tensor& x) { return reduce(program, Reduction::mean, x, {2}, true); };
  const Tensor x = doubles({2, 4, 6});
  const Tensor centered = sub(program, x, mean(x));
  const Tensor deviation = sqrt(program, add(program, mean(mul(program, centered, centered)), 0.25));
  const Tensor y = add(program, mul(program, div(program, centered, deviation), doubles({6})), doubles({6}));

  const Tensor scores = matmul(program, mul(program, y, 0.5), div(program, x, 4).transpose());
  const Tensor hides_a_row = input(Array::from<bool>({4, 1}, {false, true, false, false}));
  const Tensor weights =
      softmax(program, where(program, hides_a_row, -HUGE_VAL, sub(program, doubles({4}), scores)));
  output(matmul(program, where(program, equal(program, weights, weights), weights, 0), x));

  EXPECT_THAT(
      ops_after("fuse-attention"),
      ElementsAre("layer norm<axis=2 epsilon=0.25 scale bias>",
                  "attention<query_scale=0.5 key_scale=0.25 adjustments=[[sub,1],[where,2]] clears_nan>",
                  "copy"));
  EXPECT_THAT(compile().describe(), Not(HasSubstr("reference")));
  expect_cpu_agrees(*this, 1e-13);
  options_.skip_passes = {"decompose-fused"};
  EXPECT_THAT(compile(options_).describe(), HasSubstr("reference attention"));
  expect_cpu_agrees(*this, 1e-13, options_);
}

TEST_F(Passes, FusedKernelsStayWithinTheirArraysOnEveryInstructionSet) {
  options_.math = Math::fast;
  for (const std::int64_t n : {2, 7, 37}) {
    const Tensor x = random_input({3, n, n});
    const Tensor power = reduce(program, Reduction::mean, mul(program, x, x), {2}, true);
    output(mul(program, div(program, x, sqrt(program, add(program, power, 1e-6))), random_input({n})));
    output(matmul(program, softmax(program, add(program, matmul(program, x, x.transpose()), x)), x));
    output(mul(program, mul(program, x, 0.5),
               add(program, erf(program, div(program, x, std::numbers::sqrt2)), 1)));
  }
  for (const char* kernel : {"rms norm", "attention", "gelu"})
    EXPECT_THAT(compile().describe(), HasSubstr(kernel));
}

TEST_F(Passes, ANetworkIsTransposedOnlyAtItsEnds) {
  output(max_pool(program, sigmoid(program, max_pool(program, pointwise(map()), {2, 2})), {2, 2}));
  EXPECT_THAT(ir_after("choose-layouts"), HasSubstr("{nhwc} = sigmoid"));
  EXPECT_THAT(compile().describe(), HasSubstr("steps: 6;"));
}

TEST_F(Passes, AReshapeThatTheLayoutMakesFreeIsNotCopied) {
  output(pointwise(map()).permute({0, 2, 3, 1}).reshape({50, 2}));
  EXPECT_THAT(ops_after("choose-layouts"), ElementsAre("conv<kernel=[1,1]>", "copy", "copy"));
  EXPECT_THAT(ops_after("remove-copies"), ElementsAre("conv<kernel=[1,1]>"));
}

TEST_F(Passes, NestedConcatsAreWrittenInPlace) {
  Tensor features = pointwise(map());
  for (int i = 0; i < 2; ++i) features = concat({features, pointwise(features)}, 1);
  output(pointwise(features));
  EXPECT_THAT(ir_after("remove-copies"), HasSubstr("concat"));
  EXPECT_THAT(ops_after("alias-concats"), Not(Contains(HasSubstr("concat"))));
  EXPECT_EQ(ops_after("alias-concats").size(), 5);
}

TEST_F(Passes, AChainNeedsRoomForOnlyTwoOfItsValues) {
  Tensor x = random_input({16, 16});
  for (int i = 0; i < 9; ++i) x = softmax(program, x);
  output(x);
  EXPECT_THAT(compile().describe(), HasSubstr("(2.0 KiB of tensors"));
}

TEST_F(Passes, ElementwiseWorkIsDoneInPlace) {
  output(softmax(program, exp(program, softmax(program, random_input({16, 16})))));
  EXPECT_THAT(compile().describe(), HasSubstr("(1.0 KiB of tensors"));
}

}  // namespace
}  // namespace plait
