#include "backends/cpu/matmul.hpp"

#include <functional>
#include <limits>

#include "plait/experimental/compile.hpp"
#include "runtime/backend.hpp"
#include "runtime/executor.hpp"
#include "support/programs.hpp"

namespace plait {
namespace {

using test::Sample;
using ::testing::HasSubstr;
using ::testing::Not;

/// Rounding errors grow with the square root of the depth, as do the sums that they are measured against.
double tolerance(DType dtype) {
  return 16 * (dtype == DType::float32 ? std::numeric_limits<float>::epsilon()
                                       : std::numeric_limits<double>::epsilon());
}

/// A constant or an input, stored by rows, by columns, or with gaps.
Tensor any_matrices(Sample& s, Shape shape, DType dtype) {
  const std::int64_t form = s.pick(0, 3);
  if (form == 1) std::swap(shape.back(), shape.end()[-2]);
  if (form == 2) shape.back() += 3;
  const Tensor stored = s.one_in(3) ? s.random_constant(shape, dtype) : s.random_input(shape, dtype);
  if (form == 1) return stored.transpose();
  return form == 2 ? stored.slice(-1, 3, shape.back()) : stored;
}

Tensor any_product_epilogue(Sample& s, Tensor c) {
  if (s.one_in(2)) c = add(s.program, c, s.random_input({c.dim(-1)}, c.dtype()));
  if (s.one_in(2)) c = add(s.program, c, neg(s.program, any_matrices(s, c.shape(), c.dtype())));
  if (s.one_in(2)) c = clamp(s.program, c, -1, 20);
  if (s.one_in(3)) c = abs(s.program, c);
  return s.one_in(4) ? sub(s.program, any_matrices(s, c.shape(), c.dtype()), c) : c;
}

TEST(CpuMatMul, AgreesAtEdgeSizesInEveryForm) {
  static constexpr std::array<std::int64_t, 14> kEdges = {1, 1, 2, 5, 6, 7, 8, 13, 16, 17, 31, 33, 64, 71};
  for (int seed = 0; seed < 300 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const DType dtype = s.one_in(3) ? DType::float64 : DType::float32;
    const auto edge = [&] { return kEdges.at(s.pick(0, kEdges.size() - 1)); };
    const auto [m, n, k] = std::array{edge(), edge(), edge()};
    const auto batch = [&](std::int64_t extent) { return s.one_in(4) ? extent : 1; };
    const Tensor a = any_matrices(s, {batch(2), batch(3), m, k}, dtype);
    const Tensor b = any_matrices(s, {batch(2), batch(3), k, n}, dtype);
    s.output(neg(s.program, any_product_epilogue(s, matmul(s.program, a, b))));
    expect_cpu_agrees(s, tolerance(dtype), {}, std::sqrt(k));
  }
}

TEST(CpuMatMul, ReadsSmallRightHandSidesOfWholePanelsInPlace) {
  for (const DType dtype : {DType::float32, DType::float64}) {
    for (const auto [m, n, k] :
         {std::array<std::int64_t, 3>{2, 64, 7}, {13, 128, 30}, {7, 320, 9}, {70, 64, 61}}) {
      Sample s(m);
      const Tensor b = s.random_input({2, k, n + 3}, dtype).slice(-1, 1, n + 1);
      s.output(any_product_epilogue(s, matmul(s.program, s.random_input({2, m, k}, dtype), b)));
      expect_cpu_agrees(s, tolerance(dtype), {}, std::sqrt(k));
    }
  }
}

TEST(CpuMatMul, AgreesAcrossCacheBlocks) {
  for (const auto [m, n, k] : {std::array<std::int64_t, 3>{500, 70, 512},
                               {9, 1100, 700},
                               {70, 300, 300},
                               {260, 40, 530},
                               {1, 9000, 50},
                               {9000, 1, 50}}) {
    Sample s(m);
    const Tensor c = matmul(s.program, s.random_input({m, k}), s.random_input({k, n}));
    s.output(relu(s.program, add(s.program, add(s.program, c, s.random_input({n})), s.random_input({m, n}))));
    expect_cpu_agrees(s, tolerance(DType::float32));
  }
}

/// Lowers a product by Strassen's method at sizes far below those at which it is chosen.
class ForcedStrassen final : public runtime::Backend {
 public:
  explicit ForcedStrassen(int levels) : levels_(levels) {}
  passes::Target target(Math math) const override { return {.math = math}; }
  void lower(const ir::Instr& instr, runtime::PlanBuilder& builder) override {
    const auto matrices = [&](const ir::Object& object) { return cpu::Matrices(builder.place(object)); };
    const ops::Epilogue& epilogue = ops::op_of<ops::MatMul>(instr)->epilogue();
    cpu::Destination to{matrices(instr.result()),
                        {instr, epilogue, builder},
                        matrices(instr.operand(epilogue.residual_slot())),
                        {instr, epilogue, builder.place(instr.result()), builder}};
    to.finish.residual = {to.residual->origin, to.residual->row_stride};
    cpu::lower_strassen(matrices(instr.operand(0)), matrices(instr.operand(1)), to, levels_, builder);
  }

 private:
  int levels_;
};

Array run_on(ForcedStrassen backend, const Sample& s, int threads, Math math = Math::strict) {
  runtime::ConstantCache cache;
  runtime::Executor executor(
      runtime::compile(*ir::lower(s.graph, s.program), backend, {.threads = threads, .math = math}, cache));
  const ir::Type& type = executor.plan()->outputs[0].type;
  Array result = Array::zeros(type.dtype, type.shape);
  std::vector<runtime::PortMemory> ports;
  for (const auto& [name, array] : s.inputs) ports.push_back({static_cast<std::byte*>(array.mutable_data())});
  ports.push_back({static_cast<std::byte*>(result.mutable_data())});
  executor.run(0, ports, {});
  return result;
}

TEST(Strassen, AgreesAtAnySizeAndDepthWithBiasResidualAndClamp) {
  for (int seed = 0; seed < 40 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Sample s(seed);
    const int levels = 1 + seed % 2;
    const DType dtype = s.one_in(3) ? DType::float64 : DType::float32;
    const auto [batch, m, n, k] =
        std::array{s.pick(1, 2), s.pick(4, 150), s.pick(4, 150), s.pick(4, seed < 4 ? 1500 : 90)};
    const Tensor a = s.random_input({batch, m, k}, dtype);
    Tensor c = matmul(s.program, a, s.random_input({batch, k, n}, dtype));
    c = add(s.program, c, s.random_input({n}, dtype));
    s.output(clamp(s.program, add(s.program, c, s.random_input({batch, m, n}, dtype)), -1, 50));

    const Array expected = s.run({.device = "reference"})[0];
    test::for_each_instruction_set([&] {
      const Array actual = run_on(ForcedStrassen(levels), s, 1);
      EXPECT_TRUE(test::is_close(actual, expected, tolerance(dtype) * std::pow(3, levels)));
      EXPECT_TRUE(test::has_same_bits(run_on(ForcedStrassen(levels), s, 3), actual));
    });
  }
}

TEST(Strassen, AgreesWhereItsProductsArePaired) {
  Sample s;
  const Tensor c = matmul(s.program, s.random_input({81, 1201}), s.random_input({1201, 701}));
  s.output(add(s.program, c, s.random_input({81, 701})));
  const Array actual = run_on(ForcedStrassen(1), s, 1, Math::fast);
  EXPECT_TRUE(test::is_close(actual, s.run({.device = "reference"})[0], 3 * tolerance(DType::float32)));
  EXPECT_TRUE(test::has_same_bits(run_on(ForcedStrassen(1), s, 3, Math::fast), actual));
}

/// Gives a square matrix's element at (row, column) from a random one.
using Pattern = std::function<double(std::int64_t row, std::int64_t column, double value)>;

/// Checks that each result's error is small beside its own terms. Returns whether Strassen's method ran.
bool expect_results_keep_apart(const Pattern& left, const Pattern& right, int levels, DType dtype) {
  constexpr std::int64_t kSide = 65;
  const auto sample = [&](bool of_magnitudes) {
    Sample s;
    const auto matrix = [&](const Pattern& pattern) {
      std::vector<double> values = to_vector<double>(s.random({kSide, kSide}));
      for (std::int64_t i = 0; double& value : values) {
        value = pattern(i / kSide, i % kSide, value);
        if (of_magnitudes) value = std::abs(value);
        ++i;
      }
      return s.input(to_array(dtype, {kSide, kSide}, values));
    };
    const Tensor a = matrix(left);
    s.output(
        add(s.program, matmul(s.program, a, matrix(right)), s.input(Array::zeros(dtype, {kSide, kSide}))));
    return s;
  };
  const Sample s = sample(false);
  const Array expected = s.run({.device = "reference"})[0];
  const Array terms = sample(true).run({.device = "reference"})[0];
  test::for_each_instruction_set([&] {
    const Array actual = run_on(ForcedStrassen(levels), s, 1);
    EXPECT_TRUE(test::is_close(actual, expected, tolerance(dtype), terms));
    EXPECT_TRUE(test::has_same_bits(run_on(ForcedStrassen(levels), s, 3), actual));
  });
  return !test::has_same_bits(run_on(ForcedStrassen(levels), s, 1), s.run()[0]);
}

TEST(Strassen, GivesWayWhereOneValueWouldSpoilAnothersResult) {
  const Pattern even = [](auto, auto, double x) { return x; };
  const std::vector<Pattern> uneven = {
      [](auto row, auto, double x) { return row == 3 ? 1e4 * x : x; },
      [](auto, auto column, double x) { return column == 40 ? 1e4 * x : x; },
      [](auto row, auto, double x) { return row == 63 ? 1e-6 * x : x; },
      [](auto, auto column, double x) { return column == 0 ? 0 : x; },
      [](auto row, auto column, double x) { return row / 32 == column / 32 ? x : 1e-8 * x; },
      [](auto row, auto column, double x) { return row == 50 && column == 9 ? 1e9 : x; },
      [](auto row, auto column, double x) { return row == 50 && column == 9 ? NAN : x; },
      [](auto row, auto column, double x) { return row == 50 && column == 9 ? INFINITY : x; }};
  for (const auto& [levels, dtype] :
       {std::pair{1, DType::float32}, {2, DType::float32}, {2, DType::float64}}) {
    EXPECT_TRUE(expect_results_keep_apart(even, even, levels, dtype));
    for (int i = 0; const Pattern& pattern : uneven) {
      SCOPED_TRACE(i++);
      expect_results_keep_apart(pattern, even, levels, dtype);
      expect_results_keep_apart(even, pattern, levels, dtype);
      expect_results_keep_apart(pattern, pattern, levels, dtype);
    }
  }
  expect_results_keep_apart([](auto, auto, double x) { return 3e38 * x; },
                            [](auto, auto, double x) { return 1e-3 * x; }, 1, DType::float32);
}

TEST(Strassen, IsChosenOnlyForLargeProductsUnderFastMath) {
  const auto plan = [](std::int64_t m, std::int64_t n, Math math) {
    Graph graph;
    Program program;
    graph.output("c", matmul(program, graph.input("a", DType::float32, {m, n}),
                             graph.input("b", DType::float32, {n, n})));
    return Engine(graph, program, {.math = math}).describe();
  };
  EXPECT_THAT(plan(4097, 4097, Math::fast), HasSubstr("strassen"));
  EXPECT_THAT(plan(4097, 4097, Math::strict), Not(HasSubstr("strassen")));
  EXPECT_THAT(plan(256, 256, Math::fast), Not(HasSubstr("strassen")));
  EXPECT_THAT(plan(64, 4096, Math::fast), Not(HasSubstr("strassen")));
}

}  // namespace
}  // namespace plait
