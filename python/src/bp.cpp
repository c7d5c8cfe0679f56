// plait._core.bp. A FactorGraph is changed only under the GIL, and long work takes a copy of it.
#include "plait/bp.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bp/options.hpp"
#include "convert.hpp"
#include "definitions.hpp"
#include "options.hpp"
#include "solvers.hpp"

namespace plait::python {
namespace {

using bp::FactorGraph;

bp::Evidence to_evidence(const Pairs& pairs) {
  bp::Evidence evidence;
  for (const auto& [variable, state] : pairs) evidence.push_back({variable, state});
  return evidence;
}

nb::list run(const bp::Solver& solver, const std::vector<CaseEvidence>& evidence, nb::handle unaries,
             bool warm) {
  return call_run([&](const auto&... arguments) { return solver.run_batch(arguments...); }, evidence, unaries,
                  warm);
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

void define_factor_graph(nb::module_& module) {
  nb::class_<FactorGraph>(module, "FactorGraph")
      .def(nb::init<>())
      .def("copy", [](const FactorGraph& graph) { return graph; })
      .def("add_variables", &FactorGraph::add_variables)
      .def("add_variable", nb::overload_cast<const std::string&, std::int64_t>(&FactorGraph::add_variable))
      .def("add_variable",
           nb::overload_cast<const std::string&, const std::vector<std::string>&>(&FactorGraph::add_variable))
      .def("add_tables",
           [](FactorGraph& graph, nb::handle scopes, nb::handle tables, bp::Scale scale) {
             graph.add_tables(borrow_array(scopes), borrow_array(tables), scale);
           })
      .def("add_clauses",
           [](FactorGraph& graph, nb::handle scopes, nb::handle negated) {
             graph.add_clauses(borrow_array(scopes), borrow_array(negated));
           })
      .def("add_nands", [](FactorGraph& graph, nb::handle scopes) { graph.add_nands(borrow_array(scopes)); })
      .def("add_parity_checks",
           [](FactorGraph& graph, nb::handle scopes, nb::handle odd) {
             graph.add_parity_checks(borrow_array(scopes), borrow_array(odd));
           })
      .def("add_potts", [](FactorGraph& graph, nb::handle scopes,
                           nb::handle cost) { graph.add_potts(borrow_array(scopes), borrow_array(cost)); })
      .def("add_truncated_linear",
           [](FactorGraph& graph, nb::handle scopes, nb::handle slope, nb::handle cap) {
             graph.add_truncated_linear(borrow_array(scopes), borrow_array(slope), borrow_array(cap));
           })
      .def("observe", [](FactorGraph& graph, const Pairs& evidence) { graph.observe(to_evidence(evidence)); })
      .def("variable_count", &FactorGraph::variable_count)
      .def("factor_count", &FactorGraph::factor_count)
      .def("edge_count", &FactorGraph::edge_count)
      .def("state_count", &FactorGraph::state_count)
      .def("first_state", &FactorGraph::first_state)
      .def("shape", &FactorGraph::shape)
      .def("variable_name", [](const FactorGraph& graph,
                               std::int64_t variable) { return to_text(graph.variable_name(variable)); })
      .def("state_name", [](const FactorGraph& graph, std::int64_t variable,
                            std::int64_t state) { return to_text(graph.state_name(variable, state)); })
      .def("find_variable",
           [](const FactorGraph& graph, const std::string& name) { return graph.find_variable(name); })
      .def("find_state", [](const FactorGraph& graph, std::int64_t variable,
                            const std::string& name) { return graph.find_state(variable, name); })
      .def("read_evidence",
           [](const FactorGraph& graph, const nb::bytes& path) {
             Pairs pairs;
             for (const auto [variable, state] : graph.read_evidence(to_path(path)))
               pairs.emplace_back(variable, state);
             return pairs;
           })
      .def("exact_cost", [](const FactorGraph& graph, bp::Task task) {
        const bp::ExactCost cost = interruptibly([own = graph, task] { return bp::exact_cost(own, task); });
        return std::tuple(cost.width, cost.entries, cost.bytes, cost.is_complete);
      });
}

}  // namespace

nb::list call_run(const RunFunction& function, const std::vector<CaseEvidence>& evidence, nb::handle unaries,
                  bool warm) {
  const std::optional<Array> all = borrow_optional(unaries);
  std::vector<bp::Query> queries;
  for (const auto& [observations, likelihoods] : evidence) {
    const std::size_t index = queries.size();
    queries.push_back({.evidence = to_evidence(observations), .warm = warm});
    for (const auto& [variable, weights] : likelihoods)
      queries.back().likelihoods.push_back({variable, weights});
    if (!all) continue;
    const std::byte* own =
        static_cast<const std::byte*>(all->data()) + all->size_bytes() / evidence.size() * index;
    queries.back().unaries = Array::borrow(all->dtype(), {all->shape().begin() + 1, all->shape().end()}, own);
  }
  nb::list results;
  for (const bp::Result& result :
       interruptibly([&] { return function(queries, [](std::int64_t, double) { poll_interruption(); }); })) {
    results.append(nb::make_tuple(to_text(to_string(result.status)), result.iterations,
                                  to_numpy_or_none(result.marginals), to_numpy_or_none(result.assignment),
                                  result.log10_score, result.log10_z, result.log10_bound));
  }
  return results;
}

void define_bp(nb::module_ bp) {
  bind_enum<bp::Scale>(bp, "Scale");
  bind_enum<bp::Task>(bp, "Task");
  bind_enum<bp::Method>(bp, "Method");
  bind_enum<bp::Schedule>(bp, "Schedule");
  bind_enum<bp::Status>(bp, "Status");
  bind_options<bp::Settings>(bp, "Settings");
  define_factor_graph(bp);
  nb::class_<bp::Solver>(bp, "Solver")
      .def("method", [](const bp::Solver& solver) { return to_text(to_string(solver.method())); })
      .def("run", run, nb::arg(), nb::arg().none(), nb::arg());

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
  bp.def("read", [](const nb::bytes& path) {
    return without_gil([file = to_path(path)] { return FactorGraph(file); });
  });
  bp.def("compile", [](const FactorGraph& graph, const bp::Settings& settings, const Options& options) {
    return interruptibly([&, own = graph] { return bp::Solver(own, settings, options); });
  });
  bp.def("append", append, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace plait::python
