#include "cli/infer/answer.hpp"

#include "base/fail.hpp"

namespace plait::cli {
namespace {

using report::assigned_state;
using report::marginal_of;

std::string status_line(const Answer& answer) {
  return report::describe_status(answer.result, answer.method, answer.seconds) + '\n';
}

/// The marginals of each factor.
std::vector<std::span<const double>> tables_of(const bp::FactorGraph& graph, const bp::Result& result) {
  std::vector<std::span<const double>> tables;
  std::span<const double> rest = result.factor_marginals.value().values<double>();
  for (std::int64_t factor = 0; factor < graph.factor_count(); ++factor) {
    std::int64_t size = 1;
    for (const std::int64_t variable : graph.scope(factor)) size *= graph.state_count(variable);
    tables.push_back(rest.first(size));
    rest = rest.subspan(size);
  }
  return tables;
}

void add_answer(const bp::FactorGraph& graph, const Answer& answer, const Variables& variables, Json& json) {
  const bp::Result& result = answer.result;
  json.set("status", to_string(result.status));
  json.set("method", to_string(answer.method));
  json.set("iterations", result.iterations);
  json.set("seconds", answer.seconds);
  const auto set_each = [&](const char* key, const auto& value_of) {
    std::vector<Json> values;
    values.reserve(variables.size());
    for (const std::int64_t variable : variables) values.emplace_back(value_of(variable));
    json.set(key, result.status == bp::Status::contradiction ? Json() : Json(std::move(values)));
  };
  if (result.marginals) {
    set_each("marginals", [&](std::int64_t variable) {
      const std::span<const double> marginal = marginal_of(graph, result, variable);
      return std::vector(marginal.begin(), marginal.end());
    });
  }
  if (result.factor_marginals) {
    std::vector<Json> tables;
    for (const std::span<const double> table : tables_of(graph, result))
      tables.emplace_back(std::vector(table.begin(), table.end()));
    json.set("factor_marginals",
             result.status == bp::Status::contradiction ? Json() : Json(std::move(tables)));
  }
  if (result.assignment)
    set_each("assignment",
             [&](std::int64_t variable) { return result.assignment->values<std::int64_t>()[variable]; });
  if (result.log10_score) json.set("log10_score", *result.log10_score);
  if (result.log10_bound) json.set("log10_bound", *result.log10_bound);
  if (result.log10_z) json.set("log10_z", *result.log10_z);
}

}  // namespace

Result report_answer(const bp::FactorGraph& graph, const Answer& answer, const Variables& variables,
                     bool as_json) {
  const bp::Result& found = answer.result;
  Result result{status_line(answer)};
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
      states.emplace_back(std::move(own));
    }
    result.json.set("variables", std::move(names));
    result.json.set("states", std::move(states));
  }
  if (as_json || found.status == bp::Status::contradiction) return result;

  if (found.log10_z) result.text += fmt::format("log10 Z = {:.9g}\n", *found.log10_z);
  if (found.log10_score) result.text += fmt::format("log10 score = {:.9g}\n", *found.log10_score);
  if (found.log10_bound && found.status != bp::Status::exact)
    result.text += fmt::format("log10 bound = {:.9g}\n", *found.log10_bound);
  Table table("<<");
  for (const std::int64_t variable : found.log10_z ? Variables() : variables) {
    std::vector<std::string> cells;
    if (found.assignment) cells.push_back(assigned_state(graph, found, variable));
    for (std::int64_t state = 0; found.marginals && state < graph.state_count(variable); ++state)
      cells.push_back(fmt::format("{}: {:<#8.6g}", graph.state_name(variable, state),
                                  marginal_of(graph, found, variable)[state]));
    table.add({graph.variable_name(variable), fmt::to_string(fmt::join(cells, "  "))});
  }
  for (std::int64_t factor = 0; const auto& joint : found.factor_marginals
                                                        ? tables_of(graph, found)
                                                        : std::vector<std::span<const double>>()) {
    std::vector<std::string> names;
    for (const std::int64_t variable : graph.scope(factor++)) names.push_back(graph.variable_name(variable));
    table.add({fmt::format("({})", fmt::join(names, ", ")), fmt::format("{:.6g}", fmt::join(joint, "  "))});
  }
  result.text += table.text();
  return result;
}

void report_comparison(const bp::FactorGraph& graph,
                       const std::vector<std::pair<std::string, Answer>>& columns, const Variables& variables,
                       Result& result) {
  Table table(std::string(columns.size() + 1, '<'));
  const auto add_row = [&](const std::string& heading, const auto& cell) {
    std::vector<std::string> cells = {heading};
    for (const auto& [name, answer] : columns) cells.emplace_back(cell(answer));
    table.add(std::move(cells));
  };
  std::vector<std::string> names = {""};
  std::vector<Json> list;
  for (const auto& [name, answer] : columns) {
    names.push_back(name);
    add_answer(graph, answer, variables, list.emplace_back(Json::object({{"name", name}})));
  }
  table.add(names);
  add_row("status", [](const Answer& answer) { return to_string(answer.result.status); });
  add_row("time", [](const Answer& answer) { return format_seconds(answer.seconds); });
  const Answer& first = columns.front().second;
  if (first.result.log10_z)
    add_row("log10 Z", [](const Answer& answer) { return fmt::format("{:.9g}", *answer.result.log10_z); });
  if (first.result.log10_score)
    add_row("log10 score",
            [](const Answer& answer) { return fmt::format("{:.9g}", *answer.result.log10_score); });
  for (const std::int64_t variable : first.result.log10_z ? Variables() : variables) {
    add_row(graph.variable_name(variable), [&](const Answer& answer) {
      if (answer.result.status == bp::Status::contradiction) return std::string("-");
      if (answer.result.assignment) return assigned_state(graph, answer.result, variable);
      return fmt::format("({:.6f})", fmt::join(marginal_of(graph, answer.result, variable), ", "));
    });
  }
  result.text = status_line(first) + table.text();
  result.json.set("compare", list);
}

}  // namespace plait::cli
