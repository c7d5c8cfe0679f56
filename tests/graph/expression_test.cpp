// Expressions with reductions, many results and loops, at sizes that cross tiles.
#include "plait/script.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using test::Sample;
using ::testing::HasSubstr;
using ::testing::Not;

Value any_value(Sample& s, Script& script, const Shape& shape, DType dtype = DType::float32) {
  return {script, s.input(s.random(shape, dtype, is_float(dtype) ? 1 : 100))};
}

TEST(Expression, ReducesAlongAnyAxisOfAnyView) {
  constexpr std::array kExtents = {1, 2, 3, 17, 40, 130, 1100, 4200};
  constexpr std::array kTypes = {DType::float32, DType::float64, DType::int32, DType::int64, DType::uint8};
  for (int seed = 0; seed < 100 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    Script script(s.graph, s.program);
    const DType dtype = kTypes.at(seed % kTypes.size());
    Shape shape = {s.pick(1, 3), kExtents.at(s.pick(0, 4)), kExtents.at(s.pick(0, 7))};
    std::swap(shape[s.pick(0, 2)], shape[2]);
    Shape other = shape;
    if (s.one_in(2)) other[s.pick(0, 2)] = 1;
    const Value x = s.one_in(3) ? any_value(s, script, {shape[0], shape[2], shape[1]}, dtype).transposed()
                                : any_value(s, script, shape, dtype);
    const Value y = x * x + any_value(s, script, other, dtype);
    const Axes axes = {static_cast<int>(s.pick(0, 2))};
    s.output(y.sum(axes));
    s.output((y - x).max(axes));
    if (s.one_in(2)) s.output(y);
    EXPECT_THAT(s.compile().describe(), Not(HasSubstr("reference")));
    expect_cpu_agrees(s, dtype == DType::float32 ? 2e-6 : 2e-14, {}, 1);
  }
}

TEST(Expression, AStencilTakesEachOfItsTurns) {
  for (const std::int64_t turns : {0, 1, 2, 3, 8, 9}) {
    SCOPED_TRACE(turns);
    Sample s;
    Script script(s.graph, s.program);
    const Variable u(any_value(s, script, {70, 131}));
    const auto at = [&](int y, int x) { return u.slice(0, 1 + y, 69 + y).slice(1, 1 + x, 130 + x); };
    script.repeat(turns, [&] { at(0, 0) = 0.25 * (at(-1, 0) + at(1, 0) + at(0, -1) + at(0, 1)); });
    s.output(u);
    expect_cpu_agrees(s, 0);
  }
}

TEST(Expression, PairwiseForcesStoreNoPair) {
  constexpr std::int64_t kBodies = 300;
  Sample s;
  Script script(s.graph, s.program);
  const Value points = any_value(s, script, {kBodies, 3});
  const Value gaps = points.reshape({kBodies, 1, 3}) - points;
  const Value squares = (gaps * gaps).sum({2}, true) + 0.1;
  s.output((gaps / (squares * sqrt(squares))).sum({1}));
  // The arena is less than a number for each pair.
  EXPECT_NO_THROW(s.compile({.threads = 1, .max_memory = kBodies * kBodies * sizeof(float) / 2}));
  expect_cpu_agrees(s, 2e-6);
}

TEST(Expression, ARunOfScalarsIsOneStep) {
  Sample s;
  Script script(s.graph, s.program);
  Variable x(any_value(s, script, {}, DType::float64));
  Variable v(any_value(s, script, {}, DType::float64));
  const Program turn = script.record([&] {
    v -= 0.01 * x;
    x += 0.01 * v;
  });
  s.graph.output("x", x);
  EXPECT_THAT(Engine(s.graph, turn).describe(), HasSubstr("steps: 1;"));
  repeat(s.program, 50, turn);
  expect_cpu_agrees(s, 0);
}

}  // namespace
}  // namespace plait
