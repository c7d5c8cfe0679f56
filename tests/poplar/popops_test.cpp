// Expressions, padding, dynamic slices, and ops in compute sets.
#include <popfloat/experimental/CastToHalf.hpp>
#include <popops/AllTrue.hpp>
#include <popops/DynamicSlice.hpp>
#include <popops/ElementWise.hpp>
#include <popops/ElementWiseUtil.hpp>
#include <popops/Encoding.hpp>
#include <popops/Pad.hpp>
#include <popops/Reduce.hpp>
#include <poputil/Broadcast.hpp>

#include "fixture.hpp"

namespace {

using namespace fixture;
using namespace poplar;
using namespace poplar::program;
using namespace popops::expr;
using popops::Operation;
using poputil::poplibs_error;

struct Popops : Expecting {
  Tensor of(const Expr& expression, const std::vector<Tensor>& tensors) {
    return popops::map(graph, expression, tensors, prog);
  }
  Tensor offsets(const Floats& values) { return variable({values.size()}, values, UNSIGNED_INT); }
};

TEST_F(Popops, FunctionsMatchTheStandardLibrary) {
  const Floats inputs = {0.25F, 0.5F, 0.875F};
  const Tensor x = variable({3}, inputs);
  const auto check = [&](const Expr& expression, double (*function)(double)) {
    expect(of(expression, {x}), {function(inputs[0]), function(inputs[1]), function(inputs[2])});
  };
  check(Asin(_1), std::asin);
  check(Cbrt(_1), std::cbrt);
  check(Cos(_1), std::cos);
  check(Erf(_1), std::erf);
  check(Exp(_1), std::exp);
  check(Exp2(_1), std::exp2);
  check(Expm1(_1), std::expm1);
  check(Log(_1), std::log);
  check(Log1p(_1), std::log1p);
  check(Sin(_1), std::sin);
  check(Sqrt(_1), std::sqrt);
  check(Tan(_1), std::tan);
  check(Tanh(_1), std::tanh);
  check(GeluErf(_1), [](double v) { return v * std::erfc(-v / std::sqrt(2.0)) / 2; });
  check(Sigmoid(_1), [](double v) { return 1 / (1 + std::exp(-v)); });
  check(Rsqrt(_1) + Inv(_1) + Square(_1), [](double v) { return 1 / std::sqrt(v) + 1 / v + v * v; });
  check(Atan2(_1, Const(-1)), [](double v) { return std::atan2(v, -1); });
  check(Pow(Const(3), _1), [](double v) { return std::pow(3, v); });
  check(VarianceToInvStdDev(_1, Const(2)), [](double v) { return 1 / std::sqrt(v + 2); });
  check(InvStdDevToVariance(_1, Const(2)), [](double v) { return 1 / (v * v) - 2; });
  expect(popops::tan(graph, x[1], prog), {std::tan(0.5)});

  const Tensor y = variable({4}, {-27, -2.5, 0.5, 1.75});
  expect(of(Trunc(_1), {y}), {-27, -2, 0, 1});
  expect(of(NearbyInt(_1), {y}), {-27, -2, 0, 2});
  expect(of(Round(_1), {y}), {-27, -3, 1, 2});
  expect(of(Ceil(_1) + Floor(_1) * Signum(_1) + Abs(_1), {y}), {27, 3.5, 1.5, 4.75});
  expect(of(Cbrt(_1) == -3, {y}), {1, 0, 0, 0});
  expect(popops::map(graph, UnaryOpType::RELU, y, prog), {0, 0, 0.5, 1.75});
  const Tensor odd = variable({3}, {1, -INFINITY, NAN});
  expect(of(Cast(IsFinite(_1), INT) + 2 * Cast(IsInf(_1), INT) + 4 * Cast(IsNaN(_1), INT), {odd}), {1, 2, 4});
}

TEST_F(Popops, IntegersHaveBits) {
  const Tensor x = variable({3}, {12, -8, 0}, INT);
  expect(of(_1 & 10, {x}), {8, 8, 0});
  expect(of(_1 | 10, {x}), {14, -6, 10});
  expect(of(_1 ^ 10, {x}), {6, -14, 10});
  expect(of(BitwiseXnor(_1, Const(10)), {x}), {-7, 13, -11});
  expect(of(~_1, {x}), {-13, 7, -1});
  expect(of(~_1, {offsets({1})}), {4294967294});
  expect(popops::shiftLeft(graph, x, 2, prog), {48, -32, 0});
  expect(of(1 << _1, {x[0]}), {4096});
  expect(of(_1 >> 2, {x}), {3, 1073741822, 0});
  expect(of(ShrSE(_1, Const(2)), {x}), {3, -2, 0});
  expect(popops::popcount(graph, x, prog), {2, 29, 0});
  expect(popops::countLeadingZeros(graph, x, prog), {28, 0, 32});
  EXPECT_ERROR(of(_1 << 1, {counting({2})}), poplibs_error, "only integers");
}

TEST_F(Popops, ExpressionsBroadcastAndTypeTheirConstants) {
  const Tensor a = counting({2, 2});
  const Tensor b = variable({2}, {10, 20});
  expect(of(-(_1 * _2 - 1) / 2, {a, b}), {0.5, -9.5, -9.5, -29.5});
  expect(of(Select(_1, Const(-1), (_1 > 0 && _1 <= 2) || !(_1 != 3)), {a}), {-1, 1, 2, 3});
  expect(of(Select(Const(7), Const(8), _1 >= 2) + _1, {a}), {8, 9, 9, 10});
  expect(of(Clamp(_1, Const(1), Min(Max(_2 / 10, Const(0)), Const(5))), {a, b}), {1, 1, 1, 2});
  expect(of(Cast(_1, INT) % 3 / 2, {a}), {0, 0, 1, 0});
  expect(of(_1 < 2, {a}), {1, 1, 0, 0});

  const Tensor halved = of(_1 * Sqrt(Const(4.0F)) + 0.5_half, {variable({1}, {3}, HALF)});
  EXPECT_EQ(halved.elementType(), HALF);
  expect(halved, {6.5});
  const std::unique_ptr<Expr> kept = (_1 + _20).clone();
  EXPECT_ERROR(of(*kept, {a}), poplibs_error, "_20");
  EXPECT_ERROR(of(_1 + _2, {a, halved}), poplibs_error, "float16");
}

TEST_F(Popops, ExpressionsWriteWhereTheyAreTold) {
  const Tensor a = counting({2});
  const Tensor b = variable({2}, {10, 20});
  const Tensor copy = of(_1, {a});
  popops::mapInPlace(graph, std::vector<Any>{_2, _1}, {a, b}, prog);
  expect(concat({a, b, copy}), {10, 20, 0, 1, 0, 1});
  popops::mapInPlace(graph, _1 + _2, {a, b}, prog);
  const Tensor out = popops::createOutputForElementWiseOp(graph, {a, b}, BOOL);
  popops::mapWithOutput(graph, _1 > 20, {a}, out, prog);
  popops::selectWithOutput(graph, a, b, out, copy, prog);
  expect(copy, {0, 21});
  expect(popops::map(graph, std::vector<Any>{_1 + 1, _1 * 2}, {a}, prog)[1], {20, 42});
}

TEST_F(Popops, OpsRunInComputeSets) {
  const Tensor x = counting({2, 3});
  const Tensor total = variable({1}, {100});
  const Tensor truncated = variable({6}, Floats(6), INT);
  std::vector<ComputeSet> sets;
  const Tensor largest = popops::reduce(graph, x, {1}, Operation::MAX, sets);
  popops::reduceWithOutput(graph, x, total, {0, 1}, {Operation::ADD, true}, sets);
  expect(concat(largest, total), {0, 0, 100});
  for (const ComputeSet& set : sets) prog.add(Execute(set));
  // The set has been added to the program already.
  const Tensor flags = popops::cast(graph, x, BOOL, sets[0]);
  popops::cast(graph, x, truncated, sets[0]);
  expect(concat(largest, total), {2, 5, 115});
  expect(truncated, {0, 1, 2, 3, 4, 5});
  expect(popops::allTrue(graph, flags, prog), {0});
  expect(popops::allTrue(graph, flags[1], prog), {1});
  popops::castWithOutput(graph, flags, truncated, prog);
  expect(truncated, {0, 1, 1, 1, 1, 1});
  expect(popops::reduce(graph, variable({2, 2}, {500, 500, -INFINITY, 1}), {1}, Operation::LOG_ADD, prog),
         {500 + std::log(2.0), 1});
  EXPECT_ERROR(popops::allTrue(graph, x, prog), poplibs_error, "bool");
}

TEST_F(Popops, PaddingIsAView) {
  using popops::padding::Type;
  const Tensor x = variable({4}, {1, 2, 3, 4});
  const Tensor padded = popops::pad(graph, x.reshape({2, 2}), {1, -1}, {0, 2}, 9.5F);
  expect(popops::pad(graph, x, -1, 1, 0), {2, 3, 4, 0});
  expect(popops::pad(graph, x, 2, -3, 0, x[3], popops::padding::MappingMethod::EDGE), {4, 4, 1});
  expect(popops::pad(x, 2, 1, 0, Type::EDGE), {1, 1, 1, 2, 3, 4, 4});
  expect(popops::pad(x, {2}, {3}, Type::REFLECT), {3, 2, 1, 2, 3, 4, 3, 2, 1});
  popops::negInPlace(graph, x, prog);
  expect(padded, {9.5, 9.5, 9.5, -2, 9.5, 9.5, -4, 9.5, 9.5});
  EXPECT_ERROR(popops::pad(x, 4, 0, 0, Type::REFLECT), poplibs_error, "too few");
  EXPECT_ERROR(popops::pad(graph, x, -3, -2, 0), poplibs_error, "cannot pad");
}

TEST_F(Popops, ADynamicSliceWrapsRound) {
  const Tensor x = popops::createSliceableTensor(graph, FLOAT, {3, 4}, {0, 1}, {2, 2});
  popops::iota(graph, x, 0, prog);
  expect(popops::dynamicSlice(graph, x, offsets({3, 1}), {1, 0}, {2, 2}, prog), {7, 4, 11, 8});
  expect(popops::dynamicSlice(graph, x, offsets({3}), {0}, {1}, prog), {0, 0, 0, 0});
  const Tensor row = popops::createSliceTensor(graph, x, {0}, {1}, 1)[0];
  popops::dynamicSliceWithOutput(graph, row, x, offsets({3}), {0}, {1}, prog, "",
                                 {{"remapOutOfBoundIndices", "true"}});
  expect(row, {0, 1, 2, 3});

  popops::dynamicUpdate(graph, x, variable({2, 2}, {-1, -2, -3, -4}), offsets({2, 1}), {0, 1}, {2, 2}, prog);
  popops::dynamicUpdate(graph, x, row, offsets({7}), {0}, {1}, prog);
  expect(x, {0, -3, -4, 3, 4, 5, 6, 7, 8, -1, -2, 11});
  EXPECT_ERROR(popops::dynamicSlice(graph, x, offsets({0}), {0}, {4}, prog), poplibs_error, "no 4 positions");
  EXPECT_ERROR(popops::dynamicUpdate(graph, x, x, offsets({0}), {0}, {1}, prog), poplibs_error, "{1,4}");
}

TEST_F(Popops, ManySlicesSkipWhatIsOutOfRange) {
  const popops::SlicePlan plan = popops::embedding::plan(graph, FLOAT, 3, 2, {4}, {});
  const Tensor table = counting({2, 3});
  const Tensor at = popops::createIndicesTensor(graph, {1}, 4, plan, {});
  prog.add(Copy(offsets({2, 0, 3, 2}), at));
  const Tensor columns = popops::multiSlice(graph, table, at, {1}, {1}, prog, plan, {});
  EXPECT_EQ(columns.shape(), Extents({4, 2, 1}));
  expect(columns, {2, 5, 0, 3, 0, 0, 2, 5});

  const Tensor news = variable({4, 2, 1}, {1, 2, 3, 4, 5, 6, 7, 0});
  popops::multiUpdateAdd(graph, table, news, at, variable({}, {10}), {1}, {1}, prog, plan, {});
  expect(table, {30, 1, 82, 43, 4, 25});
  popops::multiUpdate(graph, table, news, at, {1}, {1}, prog, plan, {});
  expect(table, {3, 1, 7, 4, 4, 0});
  popops::multiUpdateMax(graph, table, news, at, {1}, {1}, prog, plan, {{"remapOutOfBoundIndices", "true"}});
  expect(table, {5, 1, 7, 6, 4, 2});

  expect(popops::multiSlice(graph, table, at, {1}, {1}, prog, plan,
                            {{"validateIndices", "true"}, {"paddingIndexUsed", "true"}}),
         {7, 2, 5, 6, 0, 0, 7, 2});
  Sequence strict = prog;
  popops::multiUpdate(graph, table, news, at, {1}, {1}, strict, plan, {{"validateIndices", "true"}});
  EXPECT_ERROR(Engine(graph, strict).loadAndRun(device), application_runtime_error, "3");
}

TEST_F(Popops, LabelsAreEncodedAndShapesBroadcast) {
  const Tensor encoded = counting({2, 3});
  popops::encodeOneHot(graph, offsets({2, -1}), encoded, prog);
  expect(encoded, {0, 0, 1, 0, 0, 0});
  popops::encodeOneHot(graph, offsets({0, 1}), encoded, prog, variable({}, {5}), variable({}, {-5}));
  expect(encoded, {5, -5, -5, -5, 5, -5});

  Tensor column = counting({2, 1});
  Tensor row = counting({3});
  Tensor one = counting({});
  EXPECT_FALSE(poputil::canBroadcastToMatch(row, column.flatten()));
  EXPECT_ERROR(poputil::broadcastToMatch(row, {2}), poplibs_error, "{3} to {2}");
  poputil::expandToMatchRanks(row, column);
  EXPECT_EQ(row.shape(), Extents({1, 3}));
  poputil::broadcastToMatch(one, column, row);
  expect(concat({one, column, row}, 1), {0, 0, 0, 0, 0, 0, 0, 1, 2, 0, 0, 0, 1, 1, 1, 0, 1, 2});
}

TEST(Popfloat, ConvertsOneHalf) {
  using namespace popfloat::experimental;
  EXPECT_EQ(singleToHalf(-1.5F), 0xbe00);
  EXPECT_EQ(singleToHalf(1e6F), 0x7bff);
  EXPECT_TRUE(std::isnan(halfToSingle(singleToHalf(1e6F, true))));
  EXPECT_EQ(halfToSingle(0x3555), 1365.0F / 4096);
}

}  // namespace
