// What the solvers in one process share with those across ranks.
#pragma once

#include "convert.hpp"
#include "plait/bp.hpp"
#include "plait/sparse.hpp"

namespace plait::python {

/// Method, preconditioner, rtol, max_iter and restart.
using SolverValues =
    std::tuple<std::string, std::string, std::optional<double>, std::optional<std::int64_t>, int>;
sparse::SolverOptions to_solver_options(const SolverValues& values);

using SolveFunction = std::function<sparse::Solution(const Array&, const std::optional<Array>&,
                                                     const sparse::Solver::Progress&)>;
nb::tuple call_solve(const SolveFunction& function, nb::handle b, nb::handle x0, nb::handle progress);

template <class Solver>
nb::tuple solve(const Solver& solver, nb::handle b, nb::handle x0, nb::handle progress) {
  return call_solve([&](const auto&... arguments) { return solver.solve(arguments...); }, b, x0, progress);
}

/// The members of Settings, in order.
using SettingValues =
    std::tuple<int, int, std::string, int, double, double, std::int64_t, std::optional<std::int64_t>>;
bp::Settings to_settings(const SettingValues& values);

using Pairs = std::vector<std::pair<std::int64_t, std::int64_t>>;
using RunFunction =
    std::function<std::vector<bp::Result>(const std::vector<bp::Query>&, const bp::Progress&)>;
/// `unaries` is None, or has an entry for each case.
nb::list call_run(const RunFunction& function, const std::vector<Pairs>& evidence, nb::handle unaries,
                  bool warm);

}  // namespace plait::python
