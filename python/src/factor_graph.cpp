// plait._core.bp.FactorGraph. It is changed only under the GIL, and long work takes a copy of it.
#include "bp/factor_graph.hpp"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "base/fail.hpp"
#include "convert.hpp"
#include "definitions.hpp"
#include "solvers.hpp"

namespace plait::python {
namespace {

using bp::FactorGraph;

Array first_states_of(const FactorGraph& graph) {
  const FactorList& factors = bp::Access::content(graph).factors;
  Array firsts = Array::uninitialized(DType::int64, {factors.variable_count() + 1});
  for (std::int32_t variable = 0; std::int64_t & first : firsts.mutable_values<std::int64_t>())
    first = factors.first_state(variable++);
  return firsts;
}

template <class T>
nb::object copy_to_numpy(std::span<const T> values, const Shape& shape) {
  return to_numpy_array(Array::borrow(plait::dtype_of<T>(), shape, values.data()).copy());
}

/// A pickle's form of a Batch: the code of its kind, its scopes [factors, arity], and its values, which have
/// an axis for the factors unless they are shared.
using StoredBatch = std::tuple<int, nb::object, nb::object>;
using Names = std::vector<std::string>;

std::vector<StoredBatch> stored_batches(const FactorGraph& graph) {
  std::vector<StoredBatch> stored;
  for (const auto& [kind, count, scopes, values, is_shared] : bp::Access::content(graph).factors.batches()) {
    stored.emplace_back(static_cast<int>(kind), copy_to_numpy(scopes, {count, std::ssize(scopes) / count}),
                        copy_to_numpy(values, is_shared ? Shape{std::ssize(values)}
                                                        : Shape{count, std::ssize(values) / count}));
  }
  return stored;
}

void restore_batch(FactorList& factors, const StoredBatch& batch) {
  const auto kind = static_cast<FactorKind>(std::get<0>(batch));
  const Array scopes = borrow_array(std::get<1>(batch));
  const Array values = borrow_array(std::get<2>(batch));
  const std::int64_t count = scopes.shape().at(0);
  const std::int64_t arity = scopes.shape().at(1);
  const bool is_shared = values.shape().size() == 1;
  const std::int64_t size = values.size() / (is_shared ? 1 : std::max<std::int64_t>(count, 1));
  const FactorList::Room room = factors.add_factors(kind, count, arity, size, is_shared);
  std::ranges::copy(scopes.values<std::int32_t>(), room.scopes.begin());
  std::ranges::copy(values.values<double>().first(room.values.size()), room.values.begin());
  for (std::int64_t i = 0; i < count; ++i) {
    if (factors.check_scope(kind, room.scopes.subspan(i * arity, arity)) != size)
      fail("the pickled graph is damaged");
  }
}

FactorGraph restore(nb::handle counts, const Names& variables, const std::vector<Names>& states,
                    std::int64_t first_number, const std::vector<StoredBatch>& batches) {
  formats::FactorGraphFile content{{}, variables, states, {}, first_number};
  for (const std::int64_t count : borrow_array(counts).values<std::int64_t>())
    content.factors.add_variables(1, count);
  for (std::int32_t variable = 0; variable < std::ssize(variables); ++variable) {
    if (!variables[variable].empty()) content.named.insert(variables[variable], variable);
  }
  for (const StoredBatch& batch : batches) restore_batch(content.factors, batch);
  return bp::Access::graph_of(std::move(content));
}

/// Returns a graph with the new tables, the status and the iterations.
nb::tuple fit(const FactorGraph& graph, nb::handle data, const bp::FitSettings& settings,
              const Options& options) {
  FactorGraph own = graph;
  const Array states = borrow_array(data);
  const bp::FitReport report = interruptibly([&] { return own.fit(states, settings, options); });
  return nb::make_tuple(own, to_text(to_string(report.status)), report.iterations);
}

}  // namespace

bp::Evidence to_evidence(const Pairs& pairs) {
  bp::Evidence evidence;
  for (const auto& [variable, state] : pairs) evidence.push_back({variable, state});
  return evidence;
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
      .def("scope", &FactorGraph::scope)
      .def("table", [](const FactorGraph& graph, std::int64_t factor,
                       bp::Scale scale) { return to_numpy_array(graph.table(factor, scale)); })
      .def("set_table", [](FactorGraph& graph, std::int64_t factor, nb::handle table,
                           bp::Scale scale) { graph.set_table(factor, borrow_array(table), scale); })
      .def("fit", fit)
      .def("sample",
           [](const FactorGraph& graph, std::int64_t count, std::uint64_t seed, const Options& options) {
             return to_numpy_array(
                 interruptibly([&, own = graph] { return own.sample(count, seed, options); }));
           })
      .def("match_state", [](const FactorGraph& graph, std::int64_t variable,
                             const std::string& value) { return graph.match_state(variable, value); })
      .def("read_data",
           [](const FactorGraph& graph, const nb::bytes& path) {
             return to_numpy_array(
                 without_gil([own = graph, file = to_path(path)] { return own.read_data(file); }));
           })
      .def("first_states", [](const FactorGraph& graph) { return to_numpy_array(first_states_of(graph)); })
      .def("names",
           [](const FactorGraph& graph) {
             const formats::FactorGraphFile& content = bp::Access::content(graph);
             return std::tuple(content.variables, content.states, content.first_number);
           })
      .def("batches", stored_batches)
      .def_static("restore", restore)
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

}  // namespace plait::python
