#include "base/fail.hpp"
#include "cli/common/job.hpp"
#include "cli/common/output.hpp"
#include "cli/solve/vectors.hpp"
#include "formats/matrix_market.hpp"
#include "formats/npy.hpp"
#include "formats/text.hpp"
#include "plait/html.hpp"

namespace plait::cli {
namespace {

using sparse::Method;
using sparse::Status;

/// A solution with no more elements than this is printed.
constexpr std::int64_t kShortSolution = 10;

Json to_json(const sparse::Attempt& attempt) {
  return Json::object({{"status", to_string(attempt.status)},
                       {"method", to_string(attempt.method)},
                       {"precond", to_string(attempt.precond)},
                       {"iterations", attempt.iterations},
                       {"residual", attempt.residual},
                       {"note", attempt.note}});
}

void report_attempts(const sparse::Solution& solution, Result& result) {
  Table table("<<<>><");
  table.add({"method", "precond", "status", "iterations", "residual", ""});
  std::vector<Json> list;
  for (const sparse::Attempt& attempt : solution.attempts) {
    table.add(report::cells_of(attempt));
    list.push_back(to_json(attempt));
  }
  result.text += table.text();
  result.json.set("attempts", list);
}

void report_history(const std::vector<double>& history, Result& result) {
  Table table(">>");
  table.add({"iteration", "residual"});
  for (std::size_t i = 0; i < history.size(); ++i)
    table.add({std::to_string(i), fmt::format("{:.3e}", history[i])});
  result.text += '\n' + table.text();
  result.json.set("history", history);
}

void report_solution(const Solve& command, const formats::Numbers& x, Status status, Result& result) {
  if (!command.output) {
    const bool is_short = !x.is_complex && x.shape().size() == 1 && x.array.size() <= kShortSolution;
    result.text += is_short ? fmt::format("x = [{:.10g}]\n", fmt::join(x.array.values<double>(), ", ")) : "";
    return;
  }
  if (!may_write_answer(*command.output, status == Status::converged)) return;
  if (formats::to_lower(command.output->extension().string()) == ".npy") {
    formats::write_npy(*command.output, x);
  } else {
    formats::write_matrix_market(*command.output, x);
  }
  result.text += fmt::format("x is in {}\n", printable(command.output->string()));
  result.json.set("file", command.output->string());
}

/// Runs the deciding attempt again, as a program that can be timed, on the first right-hand side.
std::vector<StepProfile> profile(const Solve& command, const sparse::Matrix& matrix, const Vectors& system,
                                 const sparse::Attempt& attempt) {
  if (attempt.method == Method::direct || attempt.method == Method::automatic) {
    notify("note",
           "the direct method works on the host, and has no steps to time; choose another with --method");
    return {};
  }
  Graph graph;
  Program program;
  const auto first = [&](const Array& vectors) {
    const Tensor all = graph.constant(vectors);
    return all.rank() > (matrix.is_complex() ? 2 : 1) ? all.slice(1, 0, 1) : all;
  };
  sparse::SolverOptions how = system.how;
  how.method = attempt.method;
  how.precond = attempt.precond;
  const sparse::SolveInputs inputs{system.x0 ? std::optional(first(*system.x0)) : std::nullopt};
  graph.host_read("x", sparse::append_solve(graph, program, matrix, first(system.b), how, inputs).x);
  return Engine(graph, program, command.options).profile();
}

std::string advice_for(const sparse::Solution& solution, const Solve& command) {
  const Method method = command.how.method;
  std::string other = method == Method::automatic ? "" : ", or --method auto";
  if (world() != nullptr && other.empty()) other = ", or one process, which has the direct method too";
  if (method == Method::cg) other += " (cg needs a symmetric definite matrix)";
  if (method == Method::minres) other += " (minres needs a symmetric matrix)";
  switch (solution.status) {
    case Status::max_iter:
      return fmt::format("the iterations ran out; try a larger --max-iter, a stronger --precond{}", other);
    case Status::singular:
      return "the matrix is singular to working precision, and no x was found that meets --rtol";
    default:
      return fmt::format(
          "the residual stopped falling; the method may not suit the matrix, "
          "or rounding may allow no better: try a larger --rtol{}",
          other);
  }
}

/// Also returns the seconds that set-up and solving took.
template <class Solver, class Matrix>
std::pair<sparse::Solution, double> solve_with(const Solve& command, const Matrix& matrix,
                                               const Vectors& vectors) {
  const Clock::time_point start = Clock::now();
  Progress progress;
  const auto show = [&](std::int64_t iteration, double residual) {
    progress.show([&] { return fmt::format("iteration {}: residual {:.2e}", iteration, residual); });
  };
  sparse::Solution solution =
      with_context([&] { return command.matrix.string(); },
                   [&] { return Solver(matrix, vectors.how).solve(vectors.b, vectors.x0, show); });
  return {std::move(solution), seconds_since(start)};
}

Result report_outcome(const Solve& command, std::string_view matrix, const sparse::Solution& solution,
                      double seconds) {
  Result result{fmt::format("{}{}\n", matrix, command.rhs ? "" : "; b is A times all ones"),
                to_json(solution)};
  report_attempts(solution, result);
  result.text += report::describe_status(solution, seconds) + '\n';
  result.json.set("seconds", seconds);
  report_job(result);
  return result;
}

sparse::Solution solve_alone(const Solve& command) {
  const sparse::Matrix matrix(command.matrix, DType::float64, command.options);
  const Vectors vectors(command, matrix);
  const auto [solution, seconds] = solve_with<sparse::Solver>(command, matrix, vectors);

  Result result = report_outcome(command, report::describe_size(matrix), solution, seconds);
  if (matrix.m() != matrix.n() && !solution.history.empty()) {
    result.text +=
        fmt::format("least squares: the normal equations' residual is {:.2e}\n", solution.history.back());
    result.json.set("normal_residual", solution.history.back());
  }
  report_solution(command, vectors.present(solution.x), solution.status, result);
  if (command.html) {
    const std::string rhs = command.rhs ? command.rhs->filename().string() : "A times all ones";
    const PageOptions page{command.matrix.filename(),
                           {{"right-hand side", rhs}},
                           seconds,
                           command.how.rtol.value_or(sparse::kDefaultRtol)};
    write_page(to_html(matrix, solution, page), *command.html, result);
  }
  if (command.history) report_history(solution.history, result);
  if (command.profile.is_wanted())
    report_profile(profile(command, matrix, vectors, solution), command.profile, command.options, result);
  result.print(command.json);
  return solution;
}

sparse::Solution solve_on(const cluster::Communicator& ranks, const Solve& command) {
  check_alone({{"--html", command.html.has_value()},
               {"--profile", command.profile.table},
               {"--trace", command.profile.trace.has_value()}});
  const cluster::Matrix matrix(ranks, command.matrix, DType::float64, command.sharing.partition,
                               command.options);
  const Vectors vectors(command, matrix);
  const auto [solution, seconds] = solve_with<cluster::Solver>(command, matrix, vectors);

  const bool is_by_metis = matrix.partition() == cluster::Partition::metis;
  const std::string summary = fmt::format(
      "{}, on {} ranks {}",
      report::describe_size(matrix.m(), matrix.m(), matrix.is_complex(), matrix.n_nonzero_elements()),
      ranks.size(), is_by_metis ? "by METIS" : "in blocks");
  Result result = report_outcome(command, summary, solution, seconds);
  result.json.set("partition", enum_name(matrix.partition()));
  if (command.output || matrix.m() <= kShortSolution) {
    const Array x = ranks.gather(solution.x);
    if (is_first_rank()) report_solution(command, vectors.present(x), solution.status, result);
  }
  if (command.history) report_history(solution.history, result);
  result.print(command.json);
  meet_ranks();  // so that a failure to write is every rank's
  return solution;
}

}  // namespace

void execute(const Solve& command) {
  const sparse::Solution solution = world() != nullptr ? solve_on(*world(), command) : solve_alone(command);
  if (solution.status != Status::converged) throw Untrusted{advice_for(solution, command)};
}

}  // namespace plait::cli
