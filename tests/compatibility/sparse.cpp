#include <plait/sparse.hpp>

#include "check.hpp"

namespace sparse = plait::sparse;
using plait::Array;
using sparse::Method;
using sparse::Precond;
using sparse::Status;

namespace {

template <class T = double>
Array vector_of(const std::vector<T>& values) {
  return Array::from({std::ssize(values)}, values);
}

void building() {
  sparse::SparsityPattern pattern(2, 3);
  pattern.add(1, 2);
  pattern.add(0, 0);
  pattern.compress();
  sparse::Matrix a(pattern);
  CHECK(a.m() == 2 && a.n() == 3 && a.n_nonzero_elements() == 2);
  CHECK(a.dtype() == plait::DType::float64 && !a.is_complex() && a.size_bytes() > 0 && !a.describe().empty());
  if (a.takes_bare_values()) a.set_values(vector_of({1.0, 2.0}));
  a.set(0, 0, 5);
  a.add(1, 2, 1);
  a *= 6;
  a /= 3;
  a.write("written.mtx");
  CHECK(sparse::Matrix("written.mtx", plait::DType::float32, {.threads = 1}).get(1, 2) == 6);

  const sparse::Csr csr = a.to_csr();
  CHECK(csr.rows == 2 && csr.cols == 3 && holds<std::int64_t>(csr.row_starts, {0, 1, 2}));
  CHECK(holds<std::int32_t>(csr.columns, {0, 2}) && holds(csr.values, {10, 6}));
  CHECK(sparse::Matrix(csr).get(0, 0) == 10);
}

void products() {
  // [1 2]
  // [0 4]
  const sparse::Matrix a(sparse::Triplets{.rows = 2,
                                          .cols = 2,
                                          .row_indices = vector_of<int>({1, 0, 0}),
                                          .columns = vector_of<int>({1, 1, 0}),
                                          .values = vector_of({4.0, 2.0, 1.0})});
  CHECK(a.l1_norm() == 6 && a.linfty_norm() == 4 && near(a.frobenius_norm(), std::sqrt(21)));
  const sparse::Vector x(vector_of({1.0, 10.0}));
  sparse::Vector y(x.dtype(), x.shape(), "cpu");
  a.vmult(y, x);
  a.Tvmult_add(y, x);
  CHECK(holds(y.read(), {22, 82}));
  a.Tvmult(y, x);
  a.vmult_add(y, sparse::VectorRef(vector_of({1.0, 0.0})));
  CHECK(holds(y.read(), {2, 42}));
  y.write(vector_of({24.0, 44.0}));
  CHECK(a.residual(y, x, y) == 5 && a.matrix_norm_square(x) == 421 && a.matrix_scalar_product(y, x) == 223);
}

void names() {
  for (const Method method : {Method::automatic, Method::cg, Method::minres, Method::bicgstab, Method::gmres,
                              Method::lsqr, Method::direct})
    CHECK(sparse::method_named(to_string(method)) == method);
  for (const Precond precond : {Precond::automatic, Precond::none, Precond::jacobi, Precond::ic0,
                                Precond::ilu0, Precond::amg, Precond::schur})
    CHECK(sparse::precond_named(to_string(precond)) == precond);
  CHECK(to_string(Method::automatic) == "auto" && to_string(Status::max_iter) == "max_iter");
  CHECK(to_string(Status::breakdown) == "breakdown" && to_string(Status::singular) == "singular");
}

// The file holds [4 1; 1 3], so x is (1, 2).
void solving(const sparse::Matrix& a, const Array& b) {
  sparse::Solver solver(
      a, {.method = Method::cg, .precond = Precond::jacobi, .rtol = 1e-10, .max_iter = 9, .restart = 5},
      plait::Options{.threads = 1});
  std::size_t reports = 0;
  const sparse::Solver::Progress progress = [&](std::int64_t /*iteration*/, double /*residual*/) {
    ++reports;
  };
  const sparse::Solution solution = solver.solve(b, vector_of({0.0, 0.0}), progress);
  CHECK(solution.status == Status::converged && holds(solution.x, {1, 2}) && solution.residual <= 1e-10);
  const sparse::Attempt attempt = solution.attempts.at(0);
  CHECK(attempt.method == Method::cg && attempt.precond == Precond::jacobi && attempt.iterations == 2);
  CHECK(attempt.history.size() == 3 && reports >= 3 && attempt.note.empty());

  CHECK(holds(solver.solve_transposed(b).x, {1, 2}) && !solver.has_zero_pivot());

  solver.update(vector_of({8.0, 2.0, 2.0, 6.0}), sparse::Solver::Refresh::keep);
  CHECK(holds(solver.solve(b).x, {0.5, 1}));
  solver.update(a, sparse::Solver::Refresh::rebuild);
  CHECK(holds(solver.solve(b).x, {1, 2}));
}

void finite_elements(const sparse::Matrix& a, const Array& b) {
  const std::vector<std::int64_t> element = {0, 1};
  sparse::SparsityPattern pattern(2, 2);
  pattern.add(element);
  sparse::Matrix spring(pattern);
  spring.add(element, std::vector{1.0, -1.0, -1.0, 1.0});
  CHECK(holds((a * spring + 2 * a.transposed() - spring / 2).diagonal(), {10.5, 7.5}));
  CHECK(holds(sparse::Solver(spring, {.null_space = vector_of({1.0, 1.0})}).solve(vector_of({3.0, 1.0})).x,
              {0.5, -0.5}));

  const sparse::Preconditioner jacobi(a, Precond::jacobi);
  const Array z = vector_of({4.0, 3.0});
  jacobi.vmult(z, z);
  CHECK(holds(z, {1, 1}) && jacobi.is_symmetric() && jacobi.note().empty() && jacobi.matrix().n() == 2);
  const sparse::Preconditioner cycle(a, {.precond = Precond::amg, .coordinates = z.reshape({1, 2})});
  sparse::Solver solver(a, {.atol = 1e-12, .preconditioner = cycle});
  CHECK(holds(solver.solve(b).x, {1, 2}) && cycle.kind() == Precond::amg);
  solver.update(-a, sparse::Solver::Refresh::refresh);
  CHECK(holds(solver.solve(b).x, {-1, -2}));
}

void appending(const sparse::Matrix& a, const Array& rhs) {
  plait::Graph graph;
  plait::Program program;
  const plait::Tensor b = graph.constant(rhs);
  const plait::Tensor doubled = graph.constant(vector_of({8.0, 2.0, 2.0, 6.0}));
  const sparse::SolutionTensors first =
      sparse::append_solve(graph, program, a, b, {.method = Method::cg},
                           {.x0 = b, .values = doubled, .history_stream = "history"});
  graph.output("x", first.x);
  graph.output("status", first.status);
  graph.output("iterations", first.iterations);
  graph.output("residual", first.residual);

  const sparse::Operator times = sparse::as_operator(graph, program, a);
  const sparse::SolveInputs transposed{.transposed = sparse::as_operator(graph, program, a, {}, true)};
  graph.output("lsqr",
               sparse::append_solve(graph, program, times, b, {.method = Method::lsqr}, transposed).x);
  graph.output("gmres", sparse::append_solve(graph, program, times, b, {}, {.preconditioner = times}).x);

  plait::Engine engine(graph, program);
  const Array history = vector_of({0.0, 0.0});
  engine.connect("history", history);
  const plait::NamedArrays results = engine.evaluate({});
  CHECK(holds(results.at("x"), {0.5, 1}) && holds(results.at("lsqr"), {1, 2}) &&
        holds(results.at("gmres"), {1, 2}));
  CHECK(holds<std::int32_t>(results.at("status"), {0}) && holds<std::int64_t>(results.at("iterations"), {2}));
  CHECK(holds(results.at("residual"), {0}) && holds(history, {2, 0}));
}

}  // namespace

PROGRAM(sparse) {
  building();
  products();
  names();
  solving(sparse::Matrix("a.mtx"), vector_of({6.0, 7.0}));
  finite_elements(sparse::Matrix("a.mtx"), vector_of({6.0, 7.0}));
  appending(sparse::Matrix("a.mtx"), vector_of({6.0, 7.0}));
}
