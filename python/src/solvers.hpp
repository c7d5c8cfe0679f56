// What the solvers in one process share with those across ranks.
#pragma once

#include "convert.hpp"
#include "plait/bp.hpp"
#include "plait/sparse.hpp"

namespace plait::python {

using SolveFunction = std::function<sparse::Solution(const Array&, const std::optional<Array>&,
                                                     const sparse::Solver::Progress&)>;
nb::tuple call_solve(const SolveFunction& function, nb::handle b, nb::handle x0, nb::handle progress);

template <class Solver>
nb::tuple solve(const Solver& solver, nb::handle b, nb::handle x0, nb::handle progress) {
  return call_solve([&](const auto&... arguments) { return solver.solve(arguments...); }, b, x0, progress);
}

/// `values` are a Matrix, or an array.
template <class Solver, class Matrix>
void update(Solver& solver, nb::handle values, sparse::Solver::Refresh precond) {
  const auto update_from = [&](const auto& source) {
    interruptibly([&] { solver.update(source, precond); });
  };
  if (nb::isinstance<Matrix>(values)) {
    update_from(nb::cast<Matrix>(values));
  } else {
    update_from(borrow_array(values));
  }
}

using Pairs = std::vector<std::pair<std::int64_t, std::int64_t>>;
bp::Evidence to_evidence(const Pairs& pairs);
/// The observations and the likelihoods of one case.
using CaseEvidence = std::pair<Pairs, std::vector<std::pair<std::int64_t, std::vector<double>>>>;
using RunFunction =
    std::function<std::vector<bp::Result>(const std::vector<bp::Query>&, const bp::Progress&)>;
/// `evidence` is a list of CaseEvidence, or an array of data. `unaries` is None, or has an entry for each
/// case. Returns the fields of a Result, each with an axis in front for the cases, and the statuses as codes.
nb::tuple call_run(const RunFunction& function, nb::handle evidence, nb::handle unaries, bool warm);

}  // namespace plait::python
