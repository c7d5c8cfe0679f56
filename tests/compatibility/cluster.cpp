// Runs on any number of Open MPI's ranks.
#include <numeric>
#include <plait/cluster.hpp>

#include "check.hpp"

namespace {

using plait::Array;
namespace cluster = plait::cluster;

void solve(const cluster::Communicator& ranks) {
  // Each rank has one row of I plus a matrix of ones.
  const std::int64_t size = ranks.size();
  std::vector<int> columns(size);
  std::iota(columns.begin(), columns.end(), 0);
  std::vector<double> values(size, 1);
  values[ranks.rank()] = 2;
  const plait::sparse::Csr row{1, size, Array::from<std::int64_t>({2}, {0, size}),
                               Array::from({size}, columns), Array::from({size}, values)};
  const cluster::Matrix matrix(ranks, row, cluster::Partition::automatic, plait::Options{.threads = 1});
  CHECK(matrix.m() == size && matrix.n_nonzero_elements() == size * size);
  CHECK(matrix.first_row() == ranks.rank() && matrix.row_count() == 1);
  CHECK(matrix.dtype() == plait::DType::float64 && !matrix.is_complex());

  const double own = ranks.rank() + 1;
  const Array b = matrix.multiply(Array::from<double>({1}, {own}));
  CHECK(holds(b, {own + ranks.size() * (ranks.size() + 1) / 2.0}));
  int reports = 0;
  const plait::sparse::Solution solution =
      cluster::Solver(matrix, {plait::sparse::Method::cg}).solve(b, {}, [&](std::int64_t, double) {
        ++reports;
      });
  CHECK(solution.status == plait::sparse::Status::converged && holds(solution.x, {own}) && reports > 0);
  const Array x = ranks.gather(solution.x);
  CHECK(ranks.rank() == 0 ? near(x.values<double>().back(), ranks.size()) : x.size() == 0);

  const cluster::Traffic traffic = ranks.traffic();
  CHECK(traffic.reductions > 0 && traffic.messages >= size - 1 && traffic.bytes == 8 * traffic.messages);

  cluster::Solver solver(matrix);
  for (double& value : values) value *= 2;
  solver.update(Array::from({size}, values), cluster::Solver::Refresh::refresh);
  CHECK(holds(solver.solve(b).x, {own / 2}));
  solver.update(row);
  solver.update(matrix, cluster::Solver::Refresh::rebuild);
  CHECK(holds(solver.solve(b).x, {own}));

  const cluster::Matrix read(ranks, "a.mtx", plait::DType::float32, cluster::Partition::blocks);
  CHECK(read.m() == 2 && read.partition() == cluster::Partition::blocks);
}

void infer(const cluster::Communicator& ranks) {
  const cluster::Part part =
      cluster::deal(ranks, plait::bp::FactorGraph("rain.bif"), cluster::Partition::metis);
  const Array variables = ranks.gather(part.variables);
  const cluster::Propagation propagation(ranks, part, {.tol = 1e-9}, {.threads = 1});
  const plait::bp::Result result = propagation.run();
  const Array whole = *propagation.gather(result).marginals;
  CHECK(ranks.rank() == 0 ? holds(whole, {0.8, 0.2, 0.76, 0.24}) : whole.size() == 0);
  const Array marginals = *result.marginals;
  const Array all = ranks.gather(marginals.reshape({marginals.size()}));
  for (std::int64_t i = 0; i < variables.size(); ++i)
    CHECK(near(all.values<double>()[2 * i], variables.values<std::int64_t>()[i] == 0 ? 0.8 : 0.76));

  // One variable, which each rank's factor makes twice as likely to be in state 1.
  plait::bp::FactorGraph factors;
  factors.add_variables(1, 2);
  factors.add_tables(Array::from<int>({1}, {0}), Array::from<double>({2}, {1, 2}));
  const cluster::Propagation shared(ranks, {factors, Array::from<int>({1}, {42})}, {plait::bp::Task::pr});
  CHECK(near(shared.run({}, [](std::int64_t, double) {}).log10_z.value_or(0),
             std::log10(1 + std::pow(2, ranks.size()))));
}

}  // namespace

PROGRAM(cluster) {
  const cluster::Communicator ranks = cluster::Communicator::world();
  solve(ranks);
  infer(ranks);
  CHECK(throws<plait::InputError>([&] {
    ranks.together([&] {
      if (ranks.rank() == 0) throw plait::InputError("only here");
    });
  }));
  CHECK(ranks.size() == 1 ||
        throws<plait::InputError>([&] { ranks.expect_same("seed", std::to_string(ranks.rank())); }));
  CHECK(ranks.is_in_step());
  CHECK(cluster::Communicator::from_fortran(0).size() == ranks.size());  // which is Open MPI's world
}
