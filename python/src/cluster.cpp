#include "plait/cluster.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "cluster/options.hpp"
#include "definitions.hpp"
#include "options.hpp"
#include "plait/error.hpp"
#include "solvers.hpp"

namespace plait::python {
namespace {

using cluster::Communicator;
using cluster::Sharing;

/// `work` returns None, or the message of the InputError that it met.
void together(const Communicator& ranks, nb::handle work) {
  without_gil([&] {
    ranks.together([&] {
      const WithGil held;
      if (const nb::object refusal = call_python(work, nb::make_tuple()); !refusal.is_none())
        throw InputError(nb::cast<std::string>(refusal));
    });
  });
}

void define_communicator(nb::module_& module) {
  nb::class_<Communicator>(module, "Communicator")
      .def_static(
          "of",
          [](std::optional<int> handle) {
            return without_gil(
                [&] { return handle ? Communicator::from_fortran(*handle) : Communicator::world(); });
          },
          nb::arg().none())
      .def("rank", &Communicator::rank)
      .def("size", &Communicator::size)
      .def("traffic",
           [](const Communicator& ranks) {
             const auto [reductions, messages, bytes] = ranks.traffic();
             return std::tuple(reductions, messages, bytes);
           })
      .def("together", together);
}

void define_shared_matrix(nb::module_& module) {
  nb::class_<cluster::Matrix>(module, "Matrix")
      .def_static(
          "from_csr",
          [](const Communicator& ranks, std::int64_t rows, std::int64_t cols, nb::handle starts,
             nb::handle columns, nb::handle values, const Sharing& sharing, const Options& options) {
            const sparse::Csr csr{rows, cols, borrow_array(starts), borrow_array(columns),
                                  borrow_array(values)};
            return without_gil([&] { return cluster::Matrix(ranks, csr, sharing.partition, options); });
          })
      .def_static("read",
                  [](const Communicator& ranks, const nb::bytes& path, const std::string& dtype,
                     const Sharing& sharing, const Options& options) {
                    return without_gil([&, file = to_path(path)] {
                      return cluster::Matrix(ranks, file, to_dtype(dtype), sharing.partition, options);
                    });
                  })
      .def("facts",
           [](const cluster::Matrix& matrix) {
             return nb::make_tuple(matrix.m(), matrix.n_nonzero_elements(),
                                   to_text(to_string(matrix.dtype())), matrix.is_complex(),
                                   to_text(enum_name(matrix.partition())), matrix.first_row(),
                                   matrix.row_count());
           })
      .def("multiply", [](const cluster::Matrix& matrix, nb::handle x) {
        return to_numpy_array(without_gil([&, own = borrow_array(x)] { return matrix.multiply(own); }));
      });
}

nb::tuple propagate(const cluster::Propagation& propagation, nb::handle evidence, nb::handle unaries,
                    bool warm) {
  if (nb::len(evidence) != 1) throw InputError("ranks take one case at a time, and not a batch");
  const auto one_case = [&](const std::vector<bp::Query>& queries, const bp::Progress& progress) {
    return std::vector{propagation.run(queries[0], progress)};
  };
  return call_run(one_case, evidence, unaries, warm);
}

nb::tuple gather_answer(const cluster::Propagation& propagation, nb::handle marginals,
                        nb::handle assignment) {
  const bp::Result own{.marginals = borrow_optional(marginals), .assignment = borrow_optional(assignment)};
  const bp::Result whole = without_gil([&] { return propagation.gather(own); });
  return nb::make_tuple(to_numpy_or_none(whole.marginals), to_numpy_or_none(whole.assignment));
}

}  // namespace

void define_cluster(nb::module_ module) {
  bind_enum<cluster::Partition>(module, "Partition");
  bind_options<Sharing>(module, "Sharing");
  define_communicator(module);
  define_shared_matrix(module);

  nb::class_<cluster::Solver>(module, "Solver")
      .def_static("of",
                  [](const cluster::Matrix& matrix, const sparse::SolverOptions& how) {
                    return interruptibly([&] { return cluster::Solver(matrix, how); });
                  })
      .def("solve", solve<cluster::Solver>, nb::arg(), nb::arg().none(), nb::arg().none())
      .def("update_rows",
           [](cluster::Solver& solver, std::int64_t rows, std::int64_t cols, nb::handle starts,
              nb::handle columns, nb::handle values, cluster::Solver::Refresh precond) {
             const sparse::Csr csr{rows, cols, borrow_array(starts), borrow_array(columns),
                                   borrow_array(values)};
             interruptibly([&] { solver.update(csr, precond); });
           })
      .def("update", update<cluster::Solver, cluster::Matrix>);

  module.def("deal", [](const Communicator& ranks, const bp::FactorGraph& whole, const Sharing& sharing) {
    const cluster::Part part =
        without_gil([&, own = whole] { return cluster::deal(ranks, own, sharing.partition); });
    return std::pair(part.factors, to_numpy_array(part.variables));
  });
  nb::class_<cluster::Propagation>(module, "Propagation")
      .def_static(
          "of",
          [](const Communicator& ranks, const bp::FactorGraph& factors, nb::handle variables,
             const bp::Settings& settings, const Options& options) {
            const cluster::Part part{factors, borrow_array(variables)};
            return interruptibly([&] { return cluster::Propagation(ranks, part, settings, options); });
          })
      .def("run", propagate, nb::arg(), nb::arg().none(), nb::arg())
      .def("gather", gather_answer, nb::arg().none(), nb::arg().none());
}

}  // namespace plait::python
