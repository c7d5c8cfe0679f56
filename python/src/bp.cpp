// plait._core.bp, but for its FactorGraph.
#include "plait/bp.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/shape.hpp"
#include "bp/options.hpp"
#include "convert.hpp"
#include "definitions.hpp"
#include "options.hpp"
#include "solvers.hpp"

namespace plait::python {
namespace {

using bp::FactorGraph;

std::vector<bp::Query> queries_of(nb::handle evidence) {
  if (!nb::isinstance<nb::list>(evidence)) return bp::to_queries(borrow_array(evidence));
  std::vector<bp::Query> queries;
  for (const auto& [observations, likelihoods] : nb::cast<std::vector<CaseEvidence>>(evidence)) {
    queries.push_back({.evidence = to_evidence(observations)});
    for (const auto& [variable, weights] : likelihoods)
      queries.back().likelihoods.push_back({variable, weights});
  }
  return queries;
}

std::vector<bp::Result> answer(const RunFunction& function, nb::handle evidence, nb::handle unaries,
                               bool warm) {
  std::vector<bp::Query> queries = queries_of(evidence);
  const std::optional<Array> all = borrow_optional(unaries);
  for (std::size_t index = 0; index < queries.size(); ++index) {
    queries[index].warm = warm;
    if (!all) continue;
    const std::byte* own =
        static_cast<const std::byte*>(all->data()) + all->size_bytes() / queries.size() * index;
    queries[index].unaries = Array::borrow(all->dtype(), {all->shape().begin() + 1, all->shape().end()}, own);
  }
  return interruptibly([&] { return function(queries, [](std::int64_t, double) { poll_interruption(); }); });
}

Array as_array(const Array& array) { return array; }
Array as_array(const bp::Status& status) { return Array::borrow(DType::uint8, {}, &status); }
template <class T>
Array as_array(const T& number) {
  return Array::borrow(plait::dtype_of<T>(), {}, &number);
}

/// One field of all the results, or None if they lack it. A lone array is not copied.
template <class Field>
nb::object stacked(const std::vector<bp::Result>& results, Field bp::Result::*field) {
  const auto part_of = [&](const bp::Result& result) -> std::optional<Array> {
    if constexpr (requires { (result.*field).has_value(); }) {
      return (result.*field) ? std::optional(as_array(*(result.*field))) : std::nullopt;
    } else {
      return as_array(result.*field);
    }
  };
  const std::optional<Array> first = part_of(results.at(0));
  if (!first) return nb::none();
  const Shape shape = splice(first->shape(), 0, 0, {std::ssize(results)});
  if (results.size() == 1 && first->owner()) return to_numpy_array(first->reshape(shape));
  const Array all = Array::uninitialized(first->dtype(), shape);
  for (auto* next = static_cast<std::byte*>(all.mutable_data()); const bp::Result& result : results)
    next =
        std::copy_n(static_cast<const std::byte*>(part_of(result).value().data()), first->size_bytes(), next);
  return to_numpy_array(all);
}

nb::tuple run(const bp::Solver& solver, nb::handle evidence, nb::handle unaries, bool warm) {
  return call_run([&](const auto&... arguments) { return solver.run_batch(arguments...); }, evidence, unaries,
                  warm);
}

/// Returns the statuses, as bytes, and the tables.
nb::tuple query(const bp::Solver& solver, const std::vector<std::int64_t>& targets, nb::handle evidence,
                nb::handle unaries) {
  const std::vector<bp::Result> results =
      answer([&](const auto&... arguments) { return solver.query_batch(targets, arguments...); }, evidence,
             unaries, false);
  std::string codes;
  for (const bp::Result& result : results) codes += static_cast<char>(result.status);
  return nb::make_tuple(nb::bytes(codes.data(), codes.size()), stacked(results, &bp::Result::marginals));
}

nb::dict append(Graph& graph, Program& program, const FactorGraph& factors, const bp::Settings& settings,
                const std::optional<Tensor>& unaries, const std::optional<Tensor>& warm) {
  nb::dict results;
  const auto work = [&, own = factors] {
    return bp::append(graph, program, own, settings, unaries, warm, warn);
  };
  for (const auto& [name, tensor] : interruptibly(work))
    results[name.c_str()] = nb::cast(tensor, nb::rv_policy::copy);
  return results;
}

}  // namespace

nb::tuple call_run(const RunFunction& function, nb::handle evidence, nb::handle unaries, bool warm) {
  const std::vector<bp::Result> results = answer(function, evidence, unaries, warm);
  return nb::make_tuple(stacked(results, &bp::Result::status), stacked(results, &bp::Result::iterations),
                        stacked(results, &bp::Result::marginals), stacked(results, &bp::Result::assignment),
                        stacked(results, &bp::Result::log10_score), stacked(results, &bp::Result::log10_z),
                        stacked(results, &bp::Result::log10_bound),
                        stacked(results, &bp::Result::factor_marginals));
}

void define_bp(nb::module_ bp) {
  bind_enum<bp::Scale>(bp, "Scale");
  bind_enum<bp::Task>(bp, "Task");
  bind_enum<bp::Method>(bp, "Method");
  bind_enum<bp::Schedule>(bp, "Schedule");
  bind_enum<bp::Status>(bp, "Status");
  bind_options<bp::Settings>(bp, "Settings");
  bind_options<bp::FitSettings>(bp, "FitSettings");
  define_factor_graph(bp);
  nb::class_<bp::Solver>(bp, "Solver")
      .def("method", [](const bp::Solver& solver) { return to_text(to_string(solver.method())); })
      .def("run", run, nb::arg(), nb::arg().none(), nb::arg())
      .def("query", query, nb::arg(), nb::arg(), nb::arg().none())
      .def("update", [](bp::Solver& solver, const FactorGraph& graph) {
        interruptibly([&, own = graph] { solver.update(own); });
      });

  bp.def("describe_failure", [](bp::Status status) { return to_text(describe_failure(status)); });
  nb::class_<bp::Result>(bp, "Result")
      .def(
          "__init__",
          [](bp::Result* self, bp::Status status, std::int64_t iterations, nb::handle marginals,
             nb::handle assignment, std::optional<double> log10_score, std::optional<double> log10_z,
             std::optional<double> log10_bound) {
            const auto shared = [](nb::handle array) {
              return array.is_none() ? std::nullopt : std::optional(share_array(array));
            };
            new (self) bp::Result{status,      iterations, shared(marginals), shared(assignment),
                                  log10_score, log10_z,    log10_bound};
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
          nb::arg().none());
  bp.def("write_uai", [](const nb::bytes& path, const FactorGraph& graph, const bp::Result& result) {
    without_gil([&, file = to_path(path), own = graph] { bp::write_uai(file, own, result); });
  });
  bp.def("write_bif", [](const nb::bytes& path, const FactorGraph& graph) {
    without_gil([file = to_path(path), own = graph] { bp::write_bif(file, own); });
  });
  bp.def("read", [](const nb::bytes& path) {
    return without_gil([file = to_path(path)] { return FactorGraph(file); });
  });
  bp.def("compile", [](const FactorGraph& graph, const bp::Settings& settings, const Options& options) {
    return interruptibly([&, own = graph] { return bp::Solver(own, settings, options); });
  });
  bp.def("append", append, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace plait::python
