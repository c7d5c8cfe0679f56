#include "cli/infer/tables.hpp"

#include "base/fail.hpp"
#include "base/write_file.hpp"
#include "bp/pruning.hpp"
#include "cli/common/output.hpp"
#include "formats/csv.hpp"

namespace plait::cli {
namespace {

using Cells = std::vector<std::string>;
using Results = std::vector<bp::Result>;
using Statuses = std::vector<bp::Status>;

std::string csv_line(Cells cells) {
  for (std::string& cell : cells) cell = cell.empty() ? cell : formats::csv_cell(cell);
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

/// A row for each case. `results` has either the answers of whole runs, or those of a query for each
/// variable.
std::string case_table(const bp::FactorGraph& graph, bp::Task task, const Variables& variables,
                       const std::vector<Results>& results, const Statuses& statuses) {
  Cells heading = {"status"};
  if (task != bp::Task::mar) heading.emplace_back(task == bp::Task::map ? "log10_score" : "log10_z");
  for (const std::int64_t variable : variables) {
    if (task == bp::Task::map) heading.push_back(graph.variable_name(variable));
    for (std::int64_t state = 0; task == bp::Task::mar && state < graph.state_count(variable); ++state)
      heading.push_back(graph.variable_name(variable) + "=" + graph.state_name(variable, state));
  }
  std::string text = csv_line(heading);
  for (std::size_t index = 0; index < statuses.size(); ++index) {
    const bp::Result& whole = results[0][index];
    text += to_string(statuses[index]);
    std::size_t cells = 1;
    const auto add = [&](const auto& cell) {
      fmt::format_to(std::back_inserter(text), ",{}", cell);
      ++cells;
    };
    if (const auto log10 = task == bp::Task::map ? whole.log10_score : whole.log10_z) add(*log10);
    for (std::size_t i = 0; i < variables.size() && statuses[index] != bp::Status::contradiction; ++i) {
      if (whole.assignment) add(formats::csv_cell(report::assigned_state(graph, whole, variables[i])));
      if (!whole.marginals) continue;
      const std::span<const double> marginal = results.size() == variables.size()
                                                   ? results[i][index].marginals.value().values<double>()
                                                   : report::marginal_of(graph, whole, variables[i]);
      for (const double probability : marginal) add(probability);
    }
    text.append(heading.size() - cells, ',') += '\n';
  }
  return text;
}

std::vector<Results> solve_cases(const Infer& command, const bp::FactorGraph& graph, const Variables& targets,
                                 const std::vector<bp::Query>& queries) {
  if (command.queries.empty() || command.settings.task != bp::Task::mar) {
    if (command.joint) fail("--joint gives marginals, so it needs the task mar");
    return {bp::Solver(graph, command.settings, command.options).run_batch(queries)};
  }
  std::vector<Variables> joints;
  joints.reserve(targets.size());
  for (const std::int64_t target : targets) joints.push_back({target});
  return bp::answer_queries(graph, command.joint ? std::vector<Variables>{targets} : joints, queries,
                            command.settings, command.options);
}

}  // namespace

void print_table(const Infer& command, const bp::FactorGraph& graph, const Variables& variables) {
  const std::vector<bp::Query> queries =
      command.cases ? bp::to_queries(graph.read_data(*command.cases)) : std::vector<bp::Query>(1);
  // The axes of a joint table are in the user's order.
  Variables targets = command.joint ? Variables() : variables;
  for (const std::string& name : command.joint ? command.queries : Cells())
    targets.push_back(graph.find_variable(name));
  const std::vector<Results> results = with_context(
      [&] { return command.model.string(); }, [&] { return solve_cases(command, graph, targets, queries); });
  Statuses statuses(queries.size(), bp::Status::exact);
  for (const Results& part : results) {
    for (std::size_t index = 0; index < part.size(); ++index)
      statuses[index] = std::max(statuses[index], part[index].status);
  }

  const std::string text = command.joint
                               ? joint_table(graph, targets, results[0], command.cases.has_value())
                               : case_table(graph, command.settings.task, variables, results, statuses);
  const auto has_failed = [](bp::Status status) { return !describe_failure(status).empty(); };
  const auto failed = std::ranges::find_if(statuses, has_failed);
  if (!command.output) {
    print(text);
  } else if (may_write_answer(*command.output, failed == statuses.end())) {
    write_file(*command.output, {text});
  }
  if (failed == statuses.end()) return;
  const std::string where =
      fmt::format("{} of {} cases failed; in case {}, ", std::ranges::count_if(statuses, has_failed),
                  statuses.size(), failed - statuses.begin());
  throw Untrusted{(command.cases ? where : "") + std::string(describe_failure(*failed))};
}

}  // namespace plait::cli
