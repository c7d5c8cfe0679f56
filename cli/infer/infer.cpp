#include "base/fail.hpp"
#include "bp/pruning.hpp"
#include "cli/common/job.hpp"
#include "cli/common/output.hpp"
#include "cli/common/subjects.hpp"
#include "cli/infer/answer.hpp"
#include "cli/infer/evidence.hpp"
#include "cli/infer/tables.hpp"
#include "plait/html.hpp"

namespace plait::cli {
namespace {

/// The variables of --query, in the file's order.
Variables queried(const Infer& command, const bp::FactorGraph& graph) {
  std::vector<bool> is_wanted(graph.variable_count(), command.queries.empty());
  for (const std::string& name : command.queries)
    is_wanted[with_context([] { return "--query"; }, [&] { return graph.find_variable(name); })] = true;
  Variables variables;
  for (std::int64_t variable = 0; variable < graph.variable_count(); ++variable) {
    if (is_wanted[variable]) variables.push_back(variable);
  }
  return variables;
}

Answer solve(const Infer& command, const bp::FactorGraph& graph, const bp::Settings& settings,
             const Options& options) {
  Progress progress;
  std::vector<double> changes;
  return with_context(
      [&] { return command.model.string(); },
      [&] {
        const bp::Solver solver(graph, settings, options);
        const Clock::time_point start = Clock::now();
        bp::Result result = solver.run({}, [&](std::int64_t iterations, double change) {
          if (command.html && iterations > 0 && !settings.iterations) changes.push_back(change);
          progress.show([&] {
            if (iterations == 0) return fmt::format("working, for {:.0f} s", seconds_since(start));
            return fmt::format("iteration {}{}", iterations,
                               settings.iterations ? "" : fmt::format(", change {:.1e}", change));
          });
        });
        return Answer{solver.method(), std::move(result), seconds_since(start), std::move(changes)};
      });
}

Answer solve_on(const cluster::Communicator& ranks, const Infer& command, const bp::FactorGraph& graph,
                const bp::Settings& settings) {
  const cluster::Part part = cluster::deal(ranks, graph, command.sharing.partition);
  const cluster::Propagation propagation(ranks, part, settings, command.options);
  const Clock::time_point start = Clock::now();
  Answer answer{bp::Method::bp, propagation.run(), seconds_since(start)};
  answer.result = propagation.gather(answer.result);
  return answer;
}

/// Shows a column for the chosen device, for the CPU, and for brute force where that can be done.
void compare(const Infer& command, const bp::FactorGraph& graph, bp::Settings settings, const Answer& own,
             const Variables& variables, Result& result) {
  Options on_cpu = command.options;
  on_cpu.device = "cpu";
  std::vector<std::pair<std::string, Answer>> columns = {{command.options.device, own}};
  if (command.options.device != on_cpu.device)
    columns.emplace_back(on_cpu.device, solve(command, graph, settings, on_cpu));
  settings.method = bp::Method::brute;
  try {
    columns.emplace_back("brute force", solve(command, graph, settings, on_cpu));
  } catch (const InputError& error) {
    notify("warning", fmt::format("brute force is left out: {}", error.what()));
  }
  report_comparison(graph, columns, variables, result);
}

std::string page_of(const Infer& command, const bp::FactorGraph& graph, const bp::Settings& settings,
                    const Answer& answer, const Variables& variables) {
  html::Facts facts;
  if (command.evidence) facts.emplace_back("evidence", command.evidence->filename().string());
  for (const std::string& observation : command.observations) facts.emplace_back("observed", observation);
  const double tolerance =
      answer.method == bp::Method::trws ? settings.gap : settings.tol * (1 - settings.damping);
  return to_html(
      graph, answer.result,
      {command.model.filename(), facts, answer.seconds, tolerance, answer.method, answer.changes, variables});
}

}  // namespace

void execute(const Infer& command) {
  bp::Settings settings = command.settings;
  // It is the approximation that is worth comparing with brute force.
  if (command.compare && settings.method == bp::Method::automatic) settings.method = bp::Method::bp;
  if (command.profile.is_wanted() && settings.method == bp::Method::brute)
    fail("brute force runs no compiled steps, so it has no profile or trace");
  check_alone({{fmt::format("--method {}", to_string(settings.method)), settings.method > bp::Method::bp},
               {"--schedule colored", settings.schedule == bp::Schedule::colored},
               {"--joint", command.joint},
               {"--cases", command.cases.has_value()},
               {"--compare", command.compare},
               {"--html", command.html.has_value()},
               {"--profile", command.profile.table},
               {"--trace", command.profile.trace.has_value()}});
  bp::FactorGraph graph;
  Variables variables;
  if (is_first_rank()) {
    graph = bp::FactorGraph(command.model);
    graph.observe(evidence_of(command, graph));
    variables = queried(command, graph);
    if (command.joint || command.cases) return print_table(command, graph, variables);
    const bool needs_all =
        command.output || command.html || settings.factor_marginals || settings.task != bp::Task::mar;
    if (!command.queries.empty() && !needs_all && world() == nullptr)
      graph = bp::relevant_part(graph, variables);
  }

  const Answer answer = world() != nullptr ? solve_on(*world(), command, graph, settings)
                                           : solve(command, graph, settings, command.options);
  if (answer.method != bp::Method::bp && answer.method != bp::Method::trws && command.tunes_propagation)
    notify("warning",
           "the answer is exact, so the settings of belief propagation did nothing; --method bp uses them");
  if (settings.method == bp::Method::automatic && world() != nullptr && !settings.iterations)
    notify("warning", "exact inference does not run across ranks, so belief propagation approximates");
  settings.method = answer.method;
  const std::string_view failure = describe_failure(answer.result.status);

  Result result = report_answer(graph, answer, variables, command.json);
  report_job(result);
  if (command.compare) compare(command, graph, settings, answer, variables, result);
  if (command.profile.is_wanted())
    report_profile(compile_inference(graph, settings, command.options).profile(), command.profile,
                   command.options, result);
  if (command.output && is_first_rank() && may_write_answer(*command.output, failure.empty()) &&
      answer.result.status != bp::Status::contradiction)
    bp::write_uai(*command.output, graph, answer.result);
  if (command.html) write_page(page_of(command, graph, settings, answer, variables), *command.html, result);
  result.print(command.json);
  meet_ranks();  // so that a failure to write is every rank's
  if (!failure.empty()) throw Untrusted{std::string(failure)};
}

}  // namespace plait::cli
