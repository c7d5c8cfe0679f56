// Sorts and reductions of lines, at the lengths where their kernels change their ways.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "support/programs.hpp"

namespace plait {
namespace {

template <class T>
void expect_sorts(const std::vector<T>& line) {
  const Shape shape = {std::ssize(line)};
  test::Sample s;
  const Tensor x = s.input(Array::from(shape, line));
  s.output(sort(s.program, x));
  s.output(sort(s.program, x, 0, true));
  const auto less = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  std::vector<T> ascending = line;
  std::vector<T> descending = line;
  std::ranges::stable_sort(ascending, less);
  std::ranges::stable_sort(descending, [&](T a, T b) { return less(b, a); });
  test::for_each_instruction_set([&] {
    const std::vector<Array> sorted = s.run();
    EXPECT_TRUE(test::has_same_bits(sorted[0], Array::from(shape, ascending))) << line.size();
    EXPECT_TRUE(test::has_same_bits(sorted[1], Array::from(shape, descending))) << line.size();
  });
}

template <class T>
void expect_sorts_any_line() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> rare = {Limits::lowest(), Limits::max(), 0, 1};
  if constexpr (std::is_floating_point_v<T>)
    rare.insert(rare.end(), {-0.0, NAN, -NAN, INFINITY, -INFINITY, Limits::denorm_min()});
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  for (const std::size_t length : {1, 2, 7, 16, 17, 50, 129, 256, 257, 1500}) {
    // From only the rare values, with many ties, to almost none of them.
    for (const std::uint64_t odds : {1, 100}) {
      std::vector<T> line(length);
      for (T& each : line)
        each =
            random() % odds == 0 ? rare[random() % rare.size()] : static_cast<T>(static_cast<int>(random()));
      expect_sorts(line);
    }
  }
}

TEST(CpuSort, IsStableToTheBit) {
  expect_sorts_any_line<float>();
  expect_sorts_any_line<double>();
  expect_sorts_any_line<std::int32_t>();
  expect_sorts_any_line<std::uint64_t>();
}

TEST(CpuSort, TakesOrderedLines) {
  std::vector<int> line(3000);
  std::iota(line.begin(), line.end(), -5);
  expect_sorts(line);
  std::reverse(line.begin() + 1500, line.end());
  expect_sorts(line);
  std::ranges::fill(line, 3);
  expect_sorts(line);
}

TEST(CpuSort, TakesAnyAxisAndType) {
  test::Sample s;
  for (const DType dtype : {DType::float16, DType::float32, DType::int8, DType::boolean, DType::int64}) {
    const Tensor x = s.input(s.random({3, 40, 70}, dtype, 100));
    for (const int axis : {0, 1, 2}) s.output(sort(s.program, x, axis, axis == 1));
  }
  s.output(sort(s.program, s.random_constant({4, 9}), 0));
  expect_cpu_agrees(s, 0);
}

TEST(CpuSort, OrdersPositionsWhoseKeysDifferOnlyInTheirLastBits) {
  test::Sample s;
  std::vector<double> line(3000);
  for (double& each : line) each = 1 + static_cast<double>(s.pick(0, 500)) * 0x1p-52;
  line[7] = -1e300;
  line[9] = NAN;
  const Tensor x = s.input(Array::from({std::ssize(line)}, line));
  for (const bool descending : {false, true}) {
    s.output(argsort(s.program, x, 0, descending));
    s.output(argsort(s.program, x.slice(0, 0, 9), 0, descending));
    for (const int k : {3, 32, 33, 1000}) s.output(top_k(s.program, x, k, 0, descending).indices);
  }
  expect_cpu_agrees(s, 0);
}

TEST(CpuReduce, FindsTheFirstExtremeOrNaNOfAnyLine) {
  for (const std::int64_t length : {1, 5, 16, 21, 70, 8192, 20'000}) {
    for (const float rare : {9.0F, INFINITY, NAN}) {
      test::Sample s;
      const std::int64_t first = s.pick(length / 2, length - 1);
      std::vector<float> line(length, -INFINITY);
      line[first] = line.back() = rare;
      const Tensor x = s.input({length}, line);
      s.output(argmax(s.program, x, 0));
      s.output(argmin(s.program, neg(s.program, x), 0));
      s.output(reduce(s.program, Reduction::max, x, {0}));
      test::for_each_instruction_set([&] {
        const std::vector<Array> found = s.run();
        EXPECT_EQ(found[0].values<std::int64_t>()[0], first);
        EXPECT_EQ(found[1].values<std::int64_t>()[0], first);
        EXPECT_THAT(found[2].values<float>()[0], ::testing::NanSensitiveFloatEq(rare));
      });
    }
  }
}

TEST(CpuReduce, FoldsRowsOfIntegersAndBools) {
  test::Sample s;
  for (const std::int64_t length : {17, 64, 200, 5000}) {
    for (const DType dtype : {DType::uint8, DType::int32, DType::uint32, DType::int64}) {
      const Tensor x = s.input(s.random({3, length}, dtype, 120));
      for (const Reduction kind : {Reduction::sum, Reduction::min, Reduction::max})
        s.output(reduce(s.program, kind, x, {1}));
    }
    const Tensor is_rare =
        less(s.program, s.random_input({9, length}), 2.0 / static_cast<double>(length) - 1);
    s.output(reduce(s.program, Reduction::max, is_rare, {1}));
    s.output(reduce(s.program, Reduction::min, logical_not(s.program, is_rare), {1}));
  }
  expect_cpu_agrees(s, 0);
}

TEST(CpuExpressions, StoreRowsFromAnyColumn) {
  test::Sample s;
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const std::int64_t width : {32, 256, 304, 1056}) {
      const Tensor x = s.random_input({130, width}, dtype);
      const std::int64_t before = s.pick(1, 15);
      const std::int64_t end = width - s.pick(0, 2);
      const Tensor left = sub(s.program, x.slice(1, 0, end - before), 2);
      const Tensor right = mul(s.program, x.slice(1, before, end), 3);
      const Tensor inside = mul(s.program, add(s.program, left, right), left);
      s.output(concat({x.slice(1, 0, before), inside, x.slice(1, end, width)}, 1));
    }
  }
  expect_cpu_agrees(s, 0);
}

TEST(CpuExpressions, RoundEachProductOfASum) {
  test::Sample s;
  Program& p = s.program;
  const Tensor x = s.random_input({5, 300});
  const Tensor y = s.random_input({5, 300});
  const Tensor weights = s.random_input({5, 1});
  const Tensor start = add(p, x, y);
  Tensor total = sub(p, start, mul(p, weights, y));
  total = add(p, total, mul(p, x, x));
  s.output(total);
  total = add(p, total, mul(p, x, start));
  total = sub(p, total, mul(p, y, 3));
  s.output(sub(p, mul(p, x, y), total));
  expect_cpu_agrees(s, 0);
}

}  // namespace
}  // namespace plait
