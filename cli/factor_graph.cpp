#include "factor_graph.hpp"

#include "base/fail.hpp"
#include "base/memory.hpp"

namespace plait::cli {

Engine compile(const bp::FactorGraph& factors, const bp::Settings& settings, const Options& options) {
  Graph graph;
  Program program;
  for (const auto& [name, tensor] : bp::append(graph, program, factors, settings)) graph.output(name, tensor);
  Engine engine(graph, program, options);
  for (const auto& [name, dtype, shape] : engine.outputs())
    engine.bind_output(name, Array::zeros(dtype, shape));
  return engine;
}

std::span<const double> marginal_of(const bp::FactorGraph& graph, const bp::Result& result,
                                    std::int64_t variable) {
  return result.marginals->values<double>().subspan(graph.first_state(variable), graph.state_count(variable));
}

std::int64_t most_states(const bp::FactorGraph& graph) {
  std::int64_t most = 0;
  for (std::int64_t variable = 0; variable < graph.variable_count(); ++variable)
    most = std::max(most, graph.state_count(variable));
  return most;
}

html::Facts describe_graph(const bp::FactorGraph& graph, const bp::ExactCost& cost) {
  const auto [width, entries, bytes, is_complete] = cost;
  return {{"variables", fmt::format("{}, of up to {} states", graph.variable_count(), most_states(graph))},
          {"factors", fmt::format("{}, with {} edges", graph.factor_count(), graph.edge_count())},
          {"exact marginals",
           fmt::format("{}width {}, {:.3g} table entries, {} of memory",
                       is_complete ? "" : "out of reach: the search gave up at ", width, entries,
                       bytes < 1e18 ? format_bytes(static_cast<std::size_t>(bytes)) : "exabytes")}};
}

std::string describe_status(const Answer& answer) {
  const std::string_view status = to_string(answer.result.status);
  if (answer.result.status == bp::Status::contradiction)
    return fmt::format("{}: no assignment is possible\n", status);
  if (answer.method != bp::Method::bp) {
    return fmt::format("{}, by {}, in {}\n", status,
                       answer.method == bp::Method::exact ? "a junction tree" : "brute force",
                       format_seconds(answer.seconds));
  }
  return fmt::format("{} after {} iteration{} of belief propagation, in {}; the answer is approximate\n",
                     status, answer.result.iterations, answer.result.iterations == 1 ? "" : "s",
                     format_seconds(answer.seconds));
}

void add_answer(const bp::FactorGraph& graph, const Answer& answer, std::span<const std::int64_t> variables,
                Json& json) {
  const bp::Result& result = answer.result;
  json.set("status", to_string(result.status));
  json.set("method", to_string(answer.method));
  json.set("iterations", result.iterations);
  json.set("seconds", answer.seconds);
  const auto set_each = [&](const char* key, const auto& value_of) {
    std::vector<Json> values;
    values.reserve(variables.size());
    for (const std::int64_t variable : variables) values.emplace_back(value_of(variable));
    json.set(key, result.status == bp::Status::contradiction ? Json() : Json(values));
  };
  if (result.marginals) {
    set_each("marginals", [&](std::int64_t variable) {
      const std::span<const double> marginal = marginal_of(graph, result, variable);
      return std::vector(marginal.begin(), marginal.end());
    });
  }
  if (result.assignment)
    set_each("assignment",
             [&](std::int64_t variable) { return result.assignment->values<std::int64_t>()[variable]; });
  if (result.log10_score) json.set("log10_score", *result.log10_score);
  if (result.log10_z) json.set("log10_z", *result.log10_z);
}

Result report_answer(const bp::FactorGraph& graph, const Answer& answer,
                     std::span<const std::int64_t> variables, bool as_json) {
  const bp::Result& found = answer.result;
  Result result{describe_status(answer)};
  if (as_json) {
    add_answer(graph, answer, variables, result.json);
    std::vector<Json> names;
    std::vector<Json> states;
    for (const std::int64_t variable : variables) {
      names.emplace_back(graph.variable_name(variable));
      std::vector<Json> own;
      own.reserve(graph.state_count(variable));
      for (std::int64_t state = 0; state < graph.state_count(variable); ++state)
        own.emplace_back(graph.state_name(variable, state));
      states.emplace_back(own);
    }
    result.json.set("variables", names);
    result.json.set("states", states);
  }
  if (as_json || found.status == bp::Status::contradiction) return result;

  if (found.log10_z) result.text += fmt::format("log10 Z = {:.9g}\n", *found.log10_z);
  if (found.log10_score) result.text += fmt::format("log10 score = {:.9g}\n", *found.log10_score);
  Table table("<<");
  for (const std::int64_t variable : found.log10_z ? variables.first(0) : variables) {
    std::vector<std::string> cells;
    if (found.assignment)
      cells.push_back(graph.state_name(variable, found.assignment->values<std::int64_t>()[variable]));
    for (std::int64_t state = 0; found.marginals && state < graph.state_count(variable); ++state)
      cells.push_back(fmt::format("{}: {:<#8.6g}", graph.state_name(variable, state),
                                  marginal_of(graph, found, variable)[state]));
    table.add({graph.variable_name(variable), fmt::to_string(fmt::join(cells, "  "))});
  }
  result.text += table.text();
  return result;
}

std::string to_uai(const bp::FactorGraph& graph, const bp::Result& result) {
  if (result.log10_z) return fmt::format("PR\n{}\n", *result.log10_z);
  std::string text = fmt::format("{}\n{}", result.marginals ? "MAR" : "MAP", graph.variable_count());
  for (std::int64_t variable = 0; variable < graph.variable_count(); ++variable) {
    text += result.marginals ? fmt::format(" {} {}", graph.state_count(variable),
                                           fmt::join(marginal_of(graph, result, variable), " "))
                             : fmt::format(" {}", result.assignment->values<std::int64_t>()[variable]);
  }
  return text + '\n';
}

}  // namespace plait::cli
