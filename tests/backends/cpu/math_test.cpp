#include <bit>
#include <cmath>
#include <limits>

#include "support/programs.hpp"

namespace plait {
namespace {

using Limits = std::numeric_limits<float>;

/// Floats of every sign and exponent, and the special ones.
std::vector<float> every_kind_of_float() {
  std::vector<float> values = {0.0F,
                               -0.0F,
                               1,
                               -1,
                               INFINITY,
                               -INFINITY,
                               NAN,
                               Limits::max(),
                               Limits::lowest(),
                               Limits::min(),
                               Limits::denorm_min(),
                               88.7F,
                               88.8F,
                               -87.4F,
                               -103.9F,
                               200,
                               -200};
  for (std::uint64_t bits = 1; bits < std::uint64_t{1} << 32; bits += 20011) {
    values.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  return values;
}

TEST(CpuMath, RoundingIsExact) {
  std::vector<float> values = every_kind_of_float();
  for (const float half : {0.5F, 1.5F, 2.5F, 4194304.5F, 8388607.5F}) {
    for (const float near : {half, std::nextafter(half, 0.0F), std::nextafter(half, INFINITY)})
      values.insert(values.end(), {near, -near});
  }
  test::Sample s;
  const Tensor x = s.input({std::ssize(values)}, values);
  for (const Tensor& operand : {x, cast(s.program, x, DType::float64)}) {
    for (Tensor (*op)(Program&, const Tensor&) : std::array<decltype(&plait::floor), 3>{floor, ceil, round})
      s.output(op(s.program, operand));
  }
  expect_cpu_agrees(s, 0);
}

TEST(CpuMath, TwoOperandFunctionsMatchTheReferenceOnSpecialValues) {
  test::Sample s;
  const Tensor a =
      s.input({9}, {0.0F, -0.0F, 1, -2.5, INFINITY, -INFINITY, NAN, Limits::max(), Limits::denorm_min()});
  const Tensor b = a.reshape({9, 1});
  for (const auto op : {add, sub, mul, div, rem, pow, minimum, maximum, equal, less, less_equal})
    s.output(op(s.program, a, b));
  s.output(relu(s.program, matmul(s.program, b, concat({a, a}, 0).reshape({1, 18}))));
  expect_cpu_agrees(s, 0);
}

TEST(CpuMath, CastsMatchTheReferenceOnEveryKindOfValue) {
  std::vector<float> values = every_kind_of_float();
  values.erase(values.begin() + 17, values.end() - 3);
  for (int quarters = -280'000; quarters < 280'000; quarters += std::abs(quarters) < 1200 ? 1 : 146)
    values.push_back(static_cast<float>(quarters) / 4);
  for (int exponent = -30; exponent < 0; ++exponent) values.push_back(std::ldexp(1.5F + 0x1p-11F, exponent));
  const std::array dtypes = {DType::int8,  DType::uint8,   DType::int16,   DType::uint16,
                             DType::int32, DType::float16, DType::float32, DType::float64};
  test::Sample s;
  for (const DType from : dtypes) {
    const Tensor x = s.input(to_array(from, {std::ssize(values)}, values));
    for (const DType into : dtypes) s.output(cast(s.program, x, into));
  }
  expect_cpu_agrees(s, 0);
}

TEST(CpuMath, PositionsAreOfTheFirstNanOrElseTheFirstExtreme) {
  test::Sample s;
  const Array values = s.random({19, 3, 530}, DType::float32, 9);
  for (float& value : values.mutable_values<float>()) value = s.one_in(900) ? NAN : std::round(value);
  const Tensor x = s.input(values);
  for (const Tensor& view : {x, x.slice(2, 0, 5), x.slice(0, 0, 1).broadcast_to(x.shape()), x.flip(2),
                             cast(s.program, x, DType::float64)}) {
    for (int axis = 0; axis < 3; ++axis) {
      s.output(argmax(s.program, view, axis));
      s.output(argmin(s.program, view, axis));
    }
  }
  EXPECT_THAT(s.compile().describe(), ::testing::Not(::testing::HasSubstr("reference")));
  expect_cpu_agrees(s, 0);
}

TEST(CpuCopy, InterleavesAFewPlanes) {
  test::Sample s;
  for (const std::int64_t planes : {2, 3, 4, 5}) {
    for (const std::int64_t length : {7, 16, 37}) s.output(s.random_input({2, planes, length}).transpose());
  }
  expect_cpu_agrees(s, 0);
}

TEST(CpuCopy, TransposesIntoVeryShortRows) {
  test::Sample s;
  s.output(s.random_input({9, 11, 2, 2, 20}).permute({4, 0, 2, 1, 3}));
  s.output(s.random_input({20, 1, 1}).broadcast_to({20, 30, 2}));
  s.output(s.random_input({2, 1, 20}).broadcast_to({2, 30, 20}).transpose(0, 2));
  expect_cpu_agrees(s, 0);
}

TEST(CpuMath, LongSumsStayAccurateAndRepeatable) {
  for (const Shape& shape : {Shape{1'000'003, 1}, Shape{300'007, 5}, Shape{20'011, 2}}) {
    test::Sample s;
    s.output(reduce(s.program, Reduction::sum, abs(s.program, s.random_input(shape)), {0}));
    expect_cpu_agrees(s, 1e-6);
  }
}

TEST(CpuMath, ReducesALongBroadcastAxis) {
  test::Sample s;
  const Tensor repeated = s.input({4}, {1, 2, 3, 4}).broadcast_to({1024, 4});
  EXPECT_THAT(values_of(s, reduce(s.program, Reduction::sum, repeated, {0})),
              ::testing::ElementsAre(1024, 2048, 3072, 4096));
  for (const Shape& stored : {Shape{1, 1, 9}, Shape{1, 1100, 9}, Shape{3, 1, 9}, Shape{3, 1100, 1}}) {
    s.output(reduce(s.program, Reduction::sum, s.random_input(stored).broadcast_to({3, 1100, 9}), {1}));
  }
  expect_cpu_agrees(s, 1e-5);
}

TEST(CpuMath, OnlyTheProductsOfFastMathFlushDenormals) {
  test::Sample s;
  const Tensor least = s.input({1, 1, 1, 2}, {Limits::min(), 0});
  s.output(matmul(s.program, least, s.constant({2, 1}, {0.5, 0})));
  s.output(conv(s.program, least, s.constant({1, 1, 1, 2}, {0.5, 0})));
  s.output(mul(s.program, least, 0.5));
  s.output(reduce(s.program, Reduction::mean, least, {3}));
  s.output(average_pool(s.program, least, {1, 2}));
  for (const Math math : {Math::strict, Math::fast}) {
    for (int i = 0; const Array& y : s.run({.math = math}))
      EXPECT_EQ(y.values<float>()[0], i++ < 2 && math == Math::fast ? 0 : Limits::min() / 2) << i;
  }
}

TEST(CpuMath, ADenormalGuardsALogarithmEvenAfterAProduct) {
  test::Sample s;
  const Tensor zeros = s.input(Array::zeros(DType::float32, {1, 2, 100, 200}));
  const Tensor given = s.input({}, {1e-38F});
  const auto product = [&] { return matmul(s.program, zeros, s.random_constant({200, 3})); };
  const Tensor scaled = mul(s.program, conv(s.program, zeros, s.random_constant({2, 2, 1, 1})), 3);
  for (const Tensor& guarded :
       {add(s.program, zeros, 1e-38), add(s.program, product(), 1e-38), add(s.program, product(), given),
        maximum(s.program, product(), 1e-38), add(s.program, scaled, 1e-38)})
    s.output(log(s.program, guarded));
  expect_cpu_agrees(s, 1e-6, {.math = Math::fast});
}

}  // namespace
}  // namespace plait
