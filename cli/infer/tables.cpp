#include "cli/infer/tables.hpp"

#include "base/fail.hpp"
#include "base/write_file.hpp"
#include "cli/common/output.hpp"
#include "formats/csv.hpp"

namespace plait::cli {
namespace {

using Cells = std::vector<std::string>;

std::string csv_line(Cells cells) {
  std::ranges::transform(cells, cells.begin(), formats::csv_cell);
  return fmt::format("{}\n", fmt::join(cells, ","));
}

/// The names of each joint state of `targets`, with the last changing fastest.
std::vector<Cells> joint_states(const bp::FactorGraph& graph, std::span<const std::int64_t> targets) {
  std::vector<Cells> rows(1);
  for (const std::int64_t target : targets) {
    for (const Cells& row : std::exchange(rows, {})) {
      for (std::int64_t state = 0; state < graph.state_count(target); ++state)
        rows.emplace_back(row).push_back(graph.state_name(target, state));
    }
  }
  return rows;
}

/// A row for each joint state of each case.
std::string joint_table(const bp::FactorGraph& graph, const Variables& targets,
                        const std::vector<bp::Result>& results, bool numbers_cases) {
  Cells heading = numbers_cases ? Cells{"case", "status"} : Cells();
  for (const std::int64_t target : targets) heading.push_back(graph.variable_name(target));
  heading.emplace_back("probability");
  std::string text = csv_line(heading);
  const std::vector<Cells> states = joint_states(graph, targets);
  for (std::size_t index = 0; index < results.size(); ++index) {
    for (std::size_t entry = 0; entry < states.size(); ++entry) {
      if (numbers_cases) text += fmt::format("{},{},", index, to_string(results[index].status));
      Cells cells = states[entry];
      cells.push_back(fmt::to_string(results[index].marginals.value().values<double>()[entry]));
      text += csv_line(cells);
    }
  }
  return text;
}

/// A row for each case.
std::string case_table(const bp::FactorGraph& graph, bp::Task task, const Variables& variables,
                       const std::vector<bp::Result>& results) {
  Cells heading = {"status"};
  if (task != bp::Task::mar) heading.emplace_back(task == bp::Task::map ? "log10_score" : "log10_z");
  for (const std::int64_t variable : variables) {
    if (task == bp::Task::map) heading.push_back(graph.variable_name(variable));
    for (std::int64_t state = 0; task == bp::Task::mar && state < graph.state_count(variable); ++state)
      heading.push_back(graph.variable_name(variable) + "=" + graph.state_name(variable, state));
  }
  std::string text = csv_line(heading);
  for (const bp::Result& result : results) {
    Cells cells = {std::string(to_string(result.status))};
    if (const auto log10 = task == bp::Task::map ? result.log10_score : result.log10_z)
      cells.push_back(fmt::to_string(*log10));
    for (const std::int64_t variable : variables) {
      if (result.assignment) cells.push_back(report::assigned_state(graph, result, variable));
      if (!result.marginals) continue;
      for (const double probability : report::marginal_of(graph, result, variable))
        cells.push_back(fmt::to_string(probability));
    }
    text += csv_line(cells);
  }
  return text;
}

}  // namespace

void print_table(const Infer& command, const bp::FactorGraph& graph, const Variables& variables) {
  const std::vector<bp::Query> queries =
      command.cases ? bp::to_queries(graph.read_data(*command.cases)) : std::vector<bp::Query>(1);
  // The axes of a joint table are in the user's order.
  Variables targets;
  for (const std::string& name : command.queries) targets.push_back(graph.find_variable(name));

  std::vector<bp::Result> results;
  with_context([&] { return command.model.string(); },
               [&] {
                 const bool may_prune = !command.cases && command.settings.task == bp::Task::mar;
                 const bp::Solver solver(may_prune ? graph.relevant_to(targets) : graph, command.settings,
                                         command.options);
                 results = command.joint ? solver.query_batch(targets, queries) : solver.run_batch(queries);
               });
  const std::string text = command.joint ? joint_table(graph, targets, results, command.cases.has_value())
                                         : case_table(graph, command.settings.task, variables, results);
  const auto failed = std::ranges::find_if(
      results, [](const bp::Result& result) { return !describe_failure(result.status).empty(); });
  if (!command.output) {
    print(text);
  } else if (may_write_answer(*command.output, failed == results.end())) {
    write_file(*command.output, {text});
  }
  if (failed == results.end()) return;
  const std::string where = command.cases ? fmt::format("case {}: ", failed - results.begin()) : "";
  throw Untrusted{where + std::string(describe_failure(failed->status))};
}

}  // namespace plait::cli
