#include "plait/sparse.hpp"

#include <cmath>
#include <numeric>

#include "base/float_mode.hpp"
#include "support/allocations.hpp"
#include "support/programs.hpp"

namespace plait::sparse {
namespace {

using test::Sample;

constexpr std::int64_t kSide = 9;
constexpr std::int64_t kSize = kSide * kSide;

/// Five points on a grid: 5 on the diagonal, -2 for the right neighbour and -1 for the others.
Matrix five_point(const Options& options = {}) {
  const auto for_each_entry = [](const auto& visit) {
    for (std::int64_t i = 0; i < kSize; ++i) {
      visit(i, i, 5);
      if (i % kSide > 0) visit(i, i - 1, -1);
      if (i % kSide < kSide - 1) visit(i, i + 1, -2);
      if (i >= kSide) visit(i, i - kSide, -1);
      if (i < kSize - kSide) visit(i, i + kSide, -1);
    }
  };
  SparsityPattern pattern(kSize, kSize);
  for_each_entry([&](std::int64_t row, std::int64_t column, double /*value*/) { pattern.add(row, column); });
  pattern.compress();
  Matrix matrix(pattern, DType::float64, options);
  for_each_entry(
      [&](std::int64_t row, std::int64_t column, double value) { matrix.set(row, column, value); });
  return matrix;
}

Array counting() {
  std::vector<double> values(kSize);
  std::iota(values.begin(), values.end(), 0);
  return Array::from({kSize}, values);
}

TEST(SparseMatrix, GivesTheFivePointFiguresOnEveryDevice) {
  for (const std::string device : {"cpu", "reference", "model"}) {
    Matrix a = five_point({.device = device});
    EXPECT_EQ(a.n_nonzero_elements(), 369);
    a *= 2;
    EXPECT_EQ(a.get(0, 1), -4);
    a /= 2;

    const Vector src(counting(), device);
    const Vector dst(DType::float64, {kSize}, device);
    a.vmult(dst, src);
    a.Tvmult(dst, src);
    a.vmult_add(dst, src);
    a.Tvmult_add(dst, src);
    EXPECT_EQ(a.matrix_norm_square(src), 116400);
    EXPECT_EQ(a.matrix_scalar_product(dst, src), 574704);
    EXPECT_EQ(a.residual(dst, src, src), std::sqrt(151386));
    EXPECT_EQ(a.l1_norm(), 10);
    EXPECT_EQ(a.linfty_norm(), 10);
    EXPECT_DOUBLE_EQ(a.frobenius_norm(), std::sqrt(2529));
  }
}

TEST(SparseMatrix, SumsADenseColumn) {
  SparsityPattern pattern(kSize, kSize);
  const auto columns = [](std::int64_t row) {
    return std::array<std::int64_t, 3>{0, row, std::min(row + 1, kSize - 1)};
  };
  for (std::int64_t row = 0; row < kSize; ++row) {
    for (const std::int64_t column : columns(row)) pattern.add(row, column);
  }
  Matrix b(pattern);
  for (std::int64_t row = 0; row < kSize; ++row) {
    for (const std::int64_t column : columns(row)) b.set(row, column, 1);
  }
  EXPECT_EQ(b.l1_norm(), 81);
}

TEST(SparseMatrix, AgreesWithTheReferenceOnEveryInstructionSet) {
  for (int seed = 0; seed < 24; ++seed) {
    Sample sample(seed);
    const DType dtype = seed % 2 == 0 ? DType::float64 : DType::float32;
    const std::int64_t rows = sample.pick(1, 900);
    const std::int64_t cols = sample.one_in(4) ? 70'000 : sample.pick(1, 900);
    const bool is_banded = sample.one_in(2);
    std::vector<std::int64_t> row_indices;
    std::vector<std::int64_t> columns;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t left = sample.one_in(300) ? 5000 : sample.pick(is_banded ? 5 : 0, 6); left > 0;
           --left) {
        row_indices.push_back(row);
        columns.push_back(is_banded ? (row + left) % cols : sample.pick(0, cols - 1));
      }
    }
    const Shape count{std::ssize(columns)};
    const Matrix a(Triplets{rows, cols, Array::from(count, row_indices), Array::from(count, columns),
                            sample.random(count, dtype)});
    const Operator times = as_operator(sample.graph, sample.program, a);
    const Tensor y = times(sample.program, sample.random_input({cols}, dtype).flip(0));
    sample.output(sub(sample.program, sample.random_input({rows}, dtype), y));
    sample.output(reduce(sample.program, Reduction::sum, mul(sample.program, y, y), {0}));
    // The first element is infinite, and must not reach the rows whose padding points at it.
    const Tensor counts = cast(sample.program, sample.graph.arange(0, cols), dtype);
    sample.output(times(sample.program, div(sample.program, sample.random_input({cols}, dtype), counts)));
    if (cols < 1000) {
      sample.output(
          times(sample.program, sample.random_input({sample.pick(2, 70), cols}, dtype).transpose()));
      const Tensor block = sample.random_input({cols, sample.pick(2, 70)}, dtype);
      sample.output(times(sample.program, div(sample.program, block, counts.reshape({cols, 1}))));
    }
    test::expect_cpu_agrees(sample, dtype == DType::float64 ? 1e-13 : 1e-5);
  }
}

TEST(SparseSolver, AllocatesNothingInAProgram) {
  for (const Method method : {Method::cg, Method::minres, Method::bicgstab, Method::gmres, Method::lsqr}) {
    Graph graph;
    Program program;
    const SolutionTensors solution = append_solve(graph, program, five_point(), graph.constant(counting()),
                                                  {.method = method, .max_iter = 5});
    graph.host_read("iterations", solution.iterations);
    Engine engine(graph, program);
    EXPECT_EQ(test::count_allocations([&] { engine.run(); }), 0);
    EXPECT_EQ(engine.read("iterations").values<std::int64_t>()[0], 5);
  }
}

TEST(SparseSolver, GmresIsOneLoopWhateverItsRestart) {
  Graph graph;
  Program program;
  const Tensor b = graph.input("b", DType::float64, counting().shape());
  graph.output("x",
               append_solve(graph, program, five_point(), b, {.method = Method::gmres, .restart = 100}).x);
  const std::string description = Engine(graph, program).describe();
  EXPECT_LT(std::stoi(description.substr(description.rfind("steps: ") + 7)), 100);
}

TEST(SparseSolver, AllocatesNothingWithFactorsInAProgram) {
  Graph graph;
  Program program;
  const Tensor x = graph.constant(counting());
  const Tensor b = as_operator(graph, program, five_point())(program, x);
  graph.host_read("x", append_solve(graph, program, five_point(), b, {.method = Method::direct}).x);
  Engine engine(graph, program);
  EXPECT_EQ(test::count_allocations([&] { engine.run(); }), 0);
  EXPECT_NEAR(engine.read("x").values<double>()[40], 40, 1e-12);
}

TEST(SparseSolver, CompilesNothingForNewValues) {
  int passes = 0;
  Matrix a = five_point({.after_pass = [&](const PassReport&) { ++passes; }});
  Solver solver(a, {.method = Method::bicgstab, .precond = Precond::ilu0, .rtol = 1e-13});
  const double first = solver.solve(counting()).x.values<double>()[40];
  const int compiled = passes;
  for (const Solver::Refresh precond : {Solver::Refresh::keep, Solver::Refresh::rebuild})
    solver.update(a *= 2, precond);
  EXPECT_NEAR(solver.solve(counting()).x.values<double>()[40], first / 4, 1e-9);
  EXPECT_GT(compiled, 0);
  EXPECT_EQ(passes, compiled);
}

TEST(SparseSolver, RefreshesMultigridWithoutCompiling) {
  constexpr std::int64_t kNodes = 700;
  const std::vector<double> spring = {2, 1, -2, -1, 1, 2, -1, -2, -2, -1, 2, 1, -1, -2, 1, 2};
  const auto for_each_element = [](const auto& visit) {
    for (std::int64_t first = 0; first + 2 < 2 * kNodes; first += 2)
      visit(std::vector{first, first + 1, first + 2, first + 3});
  };
  SparsityPattern pattern(2 * kNodes, 2 * kNodes);
  for_each_element([&](const auto& element) { pattern.add(element); });
  int passes = 0;
  Matrix chain(pattern, DType::float64, {.after_pass = [&](const PassReport&) { ++passes; }});
  for_each_element([&](const auto& element) { chain.add(element, spring); });
  for (const int held : {0, 1}) chain.add(held, held, 1);
  // A pull of 3 on both unknowns of the last node stretches each spring by 1.
  const Array b = Array::zeros(DType::float64, {2 * kNodes});
  std::ranges::fill(b.mutable_values<double>().last(2), 3);
  Solver solver(chain, {.method = Method::cg, .precond = Precond::amg});
  EXPECT_NEAR(solver.solve(b).x.values<double>().back(), kNodes + 2, 1e-4);
  const int compiled = passes;
  solver.update(2 * chain, Solver::Refresh::refresh);
  const Solution solution = solver.solve(b);
  EXPECT_NEAR(solution.x.values<double>().back(), (kNodes + 2) / 2.0, 1e-4);
  EXPECT_NE(solution.note.find("by nodes of 2"), std::string::npos);
  EXPECT_EQ(passes, compiled);
}

/// Updates and sums on variables, through views that may alias in every way that the passes must notice.
Sample random_vector_program(int seed) {
  Sample sample(seed);
  const std::int64_t n = sample.one_in(8) ? 20'000 : sample.pick(2, 600);
  const Tensor pair = sample.graph.variable(DType::float64, {2 * n});
  const Tensor scalar = sample.graph.variable(DType::float64, {});
  const std::vector<Tensor> variables = {sample.graph.variable(DType::float64, {n}),
                                         sample.graph.variable(DType::float64, {n}), pair.slice(0, 0, n),
                                         pair.slice(0, 1, n + 1), pair.slice(0, n, 2 * n).flip(0)};
  for (const Tensor& variable : variables)
    copy(sample.program, sample.random_input({n}, DType::float64), variable);
  std::vector<std::int64_t> rows(n);
  std::iota(rows.begin(), rows.end(), 0);
  const std::vector<std::int64_t> columns(rows.rbegin(), rows.rend());
  const Matrix matrix(
      Triplets{n, n, Array::from({n}, rows), Array::from({n}, columns), sample.random({n}, DType::float64)});
  const Operator times = as_operator(sample.graph, sample.program, matrix);

  Program body;
  std::vector<Tensor> values = variables;
  const auto any = [&] {
    return values[sample.one_in(2) ? values.size() - 1 : sample.pick(0, std::ssize(values) - 1)];
  };
  for (int step = 0; step < 16; ++step) {
    const Tensor a = any();
    const Tensor b = any();
    switch (sample.pick(0, 6)) {
      case 0: values.push_back(mul(body, sub(body, a, b), 0.5)); break;
      case 1: values.push_back(sin(body, add(body, mul(body, a, scalar), b))); break;
      case 2: values.push_back(mul(body, a, b.broadcast_to({n}))); break;
      case 3: values.push_back(times(body, a)); break;
      case 4:
        copy(body, reduce(body, sample.one_in(2) ? Reduction::mean : Reduction::max, a, {0}), scalar);
        break;
      default: copy(body, a, variables[sample.pick(0, std::ssize(variables) - 1)]);
    }
  }
  repeat(sample.program, 2, body);
  for (const Tensor& tensor : {variables[0], variables[1], pair, scalar}) sample.output(tensor);
  return sample;
}

TEST(VectorPrograms, AgreeWithTheReference) {
  int sweeps = 0;
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const Sample sample = random_vector_program(seed);
    test::expect_cpu_agrees(sample, 1e-11, {}, 1);
    sweeps += sample.ir_after("fuse-vectors").find("results=") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(sweeps, 100);
}

TEST(SparseMatrix, KeepsDenormalsThatTheCallerWouldFlush) {
  constexpr float kTiny = 0x1p-140F;
  SparsityPattern pattern(1, 1);
  pattern.add(0, 0);
  pattern.compress();
  Matrix matrix(pattern, DType::float32);
  matrix.set(0, 0, kTiny);
  const auto [entry, csr] = [&] {
    const FloatMode mode(/*flush_denormals=*/true);
    return std::pair(matrix.get(0, 0), matrix.to_csr());
  }();
  EXPECT_EQ(entry, kTiny);
  EXPECT_EQ(csr.values.values<float>()[0], kTiny);
}

}  // namespace
}  // namespace plait::sparse
