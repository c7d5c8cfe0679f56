// The reference loops, on cases small enough to work out on paper.
#include <cmath>

#include "support/programs.hpp"

namespace plait {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::IsNan;

class Ops : public ::testing::Test, protected test::Sample {
 protected:
  std::vector<double> of(const Tensor& tensor) { return values_of(*this, tensor); }
  Tensor integers(const std::vector<std::int32_t>& values) {
    return input(Array::from({std::ssize(values)}, values));
  }
  Tensor one_to_nine() { return input({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}); }
  Tensor ones(const Shape& shape) { return constant({}, {1}).broadcast_to(shape); }
};

TEST_F(Ops, ArithmeticBroadcasts) {
  const Tensor sum = add(program, input({2, 1}, {10, 20}), input({3}, {1, 2, 3}));
  EXPECT_THAT(of(sub(program, 100, sum)), ElementsAre(89, 88, 87, 79, 78, 77));
}

TEST_F(Ops, RoundingAndComparing) {
  const Tensor x = input({4}, {-1.5, -0.5, 0.5, 2.5});
  EXPECT_THAT(of(round(program, x)), ElementsAre(-2, 0, 0, 2));
  EXPECT_THAT(of(floor(program, x)), ElementsAre(-2, -1, 0, 2));
  EXPECT_THAT(of(where(program, less(program, x, 0.5), 7, x)), ElementsAre(7, 7, 0.5, 2.5));
  EXPECT_THAT(of(cast(program, x, DType::uint8)), ElementsAre(0, 0, 0, 2));
}

TEST_F(Ops, NanSpreads) {
  const Tensor x = input({3}, {1, NAN, -1});
  EXPECT_THAT(of(relu(program, x)), ElementsAre(1, IsNan(), 0));
  EXPECT_THAT(of(minimum(program, 0, x)), ElementsAre(0, IsNan(), -1));
  EXPECT_THAT(of(reduce(program, Reduction::max, x, {0})), ElementsAre(IsNan()));
  EXPECT_THAT(of(argmin(program, x, 0)), ElementsAre(1));
  EXPECT_THAT(of(max_pool(program, x.reshape({1, 1, 3}), {2})), ElementsAre(IsNan(), IsNan()));
}

TEST_F(Ops, IntegersTruncateAndWrap) {
  const Tensor a = integers({7, -7, INT32_MIN});
  const Tensor b = integers({2, 2, -1});
  EXPECT_THAT(of(div(program, a, b)), ElementsAre(3, -3, INT32_MIN));
  EXPECT_THAT(of(rem(program, a, b)), ElementsAre(1, -1, 0));
  EXPECT_THAT(of(add(program, a, b)), ElementsAre(9, -5, INT32_MAX));
  EXPECT_THAT(of(pow(program, a, b)), ElementsAre(49, 49, 0));
  EXPECT_REFUSED(of(div(program, a, 0)), "integer division by zero");
}

TEST_F(Ops, LargeUnsignedNumbersKeepTheirValue) {
  EXPECT_THAT(of(mul(program, ones({1}), std::uint64_t{1} << 63)), ElementsAre(0x1p63));
}

TEST_F(Ops, Reductions) {
  const Tensor x = input({2, 2, 2}, {1, 2, 3, 4, 5, 6, 8, 8});
  EXPECT_THAT(of(reduce(program, Reduction::sum, x, {0, 2})), ElementsAre(14, 23));
  EXPECT_THAT(of(reduce(program, Reduction::mean, x, {-1, 1})), ElementsAre(2.5, 6.75));
  EXPECT_THAT(of(reduce(program, Reduction::product, x, {0})), ElementsAre(5, 12, 24, 32));
  EXPECT_THAT(of(argmax(program, x, 2)), ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(reduce(program, Reduction::min, x, {0, 2}, true).shape(), ElementsAre(1, 2, 1));
}

TEST_F(Ops, EmptySumsHaveTheirIdentities) {
  const Tensor none = input({2, 0}, {});
  EXPECT_THAT(of(reduce(program, Reduction::sum, none, {1})), ElementsAre(0, 0));
  EXPECT_THAT(of(reduce(program, Reduction::max, none, {1})), ElementsAre(-INFINITY, -INFINITY));
  EXPECT_THAT(of(matmul(program, none, none.transpose())), ElementsAre(0, 0, 0, 0));
}

TEST_F(Ops, SoftmaxDoesNotOverflow) {
  EXPECT_THAT(of(softmax(program, input({2, 2}, {1000, -INFINITY, 1001, 5}), 0)),
              ElementsAre(DoubleNear(0.2689414, 1e-7), 0, DoubleNear(0.7310586, 1e-7), 1));
}

TEST_F(Ops, Gather) {
  const Tensor x = input({2, 3}, {1, 2, 3, 4, 5, 6});
  EXPECT_THAT(of(gather(program, x, integers({-1, 0}), 1)), ElementsAre(3, 1, 6, 4));
  EXPECT_REFUSED(of(gather(program, x, integers({2}))), "index 2 is out of range for an axis of extent 2");
}

TEST_F(Ops, MatMul) {
  const Tensor a = input({2, 2}, {1, 2, 3, 4});
  const Tensor v = input({2}, {5, 6});
  EXPECT_THAT(of(matmul(program, a, a)), ElementsAre(7, 10, 15, 22));
  EXPECT_THAT(of(matmul(program, a, v)), ElementsAre(17, 39));
  EXPECT_THAT(of(matmul(program, v, a)), ElementsAre(23, 34));
  EXPECT_THAT(of(matmul(program, integers({1, -2}), integers({3, 4}))), ElementsAre(-5));
}

TEST_F(Ops, Conv) {
  const Tensor kernel = constant({1, 1, 2, 2}, {1, 0, 0, 10});
  EXPECT_THAT(of(conv(program, one_to_nine(), kernel)), ElementsAre(51, 62, 84, 95));
  EXPECT_THAT(of(conv(program, one_to_nine(), kernel, {.dilations = {2, 2}})), ElementsAre(91));
  EXPECT_THAT(of(conv(program, one_to_nine(), kernel, {.strides = {2, 2}, .pad_before = {1, 1}})),
              ElementsAre(10, 30, 70, 95));
  EXPECT_THAT(of(conv(program, input({1, 4, 1}, {1, 2, 3, 4}), ones({2, 2, 1}), {}, 2)), ElementsAre(3, 7));
}

TEST_F(Ops, PoolingIgnoresPadding) {
  const Window window = {.strides = {2, 2}, .pad_after = {1, 1}};
  EXPECT_THAT(of(average_pool(program, one_to_nine(), {2, 2}, window)), ElementsAre(3, 4.5, 7.5, 9));
  EXPECT_THAT(of(max_pool(program, neg(program, one_to_nine()), {2, 2}, window)),
              ElementsAre(-1, -3, -7, -9));
}

TEST_F(Ops, HalfPrecisionSumsInFloat) {
  const Tensor x = cast(program, ones({4096}), DType::float16);
  EXPECT_THAT(of(reduce(program, Reduction::sum, x, {0})), ElementsAre(4096));
}

TEST_F(Ops, RefusalsNameTheOpTheRuleAndTheShapes) {
  const Tensor x = ones({2, 3});
  EXPECT_REFUSED(add(program, x, ones({2})), "add: the shapes [2, 3] and [2] do not broadcast");
  EXPECT_REFUSED(mul(program, x, integers({1})), "mul needs operands of one type, not float32 and int32");
  EXPECT_REFUSED(mul(program, integers({1}), 0.5), "0.5 does not fit");
  EXPECT_REFUSED(exp(program, integers({1})), "exp does not take int32");
  EXPECT_REFUSED(matmul(program, x, x), "not [2, 3] and [2, 3]");
  EXPECT_REFUSED(softmax(program, x, 2), "axis 2 is out of range");
  EXPECT_REFUSED(conv(program, one_to_nine(), ones({1, 2, 1, 1})),
                 "the input is [1, 1, 3, 3] and the weights are [1, 2, 1, 1]");
  EXPECT_REFUSED(max_pool(program, one_to_nine(), {4, 4}), "larger than the padded input");
  EXPECT_REFUSED(max_pool(program, one_to_nine(), {1, 1}, {.strides = {0, 1}}), "must be at least 1");
}

}  // namespace
}  // namespace plait
