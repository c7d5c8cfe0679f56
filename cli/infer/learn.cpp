// plait fit and plait sample, which go from data to a Bayesian network and back.
#include "base/fail.hpp"
#include "base/write_file.hpp"
#include "cli/common/output.hpp"
#include "cli/infer/evidence.hpp"

namespace plait::cli {

void execute(const Fit& command) {
  bp::FactorGraph graph(command.model);
  const Array data = graph.read_data(command.data);
  const Clock::time_point start = Clock::now();
  const bp::FitReport report =
      with_context([&] { return command.model.string(); },
                   [&] { return graph.fit(data, command.settings, command.options); });
  const double seconds = seconds_since(start);
  const bool is_trusted = report.status != bp::Status::max_iter;
  if (may_write_answer(command.output, is_trusted)) bp::write_bif(command.output, graph);

  const std::string how = report.status == bp::Status::exact
                              ? "by counting"
                              : fmt::format("after {} iterations of EM", report.iterations);
  Result result{fmt::format("{}, {} on {} rows, in {}\n", to_string(report.status), how, data.shape()[0],
                            format_seconds(seconds))};
  result.json.set("status", to_string(report.status));
  result.json.set("iterations", report.iterations);
  result.json.set("rows", data.shape()[0]);
  result.json.set("seconds", seconds);
  result.print(command.json);
  if (!is_trusted) throw Untrusted{"EM has not converged; allow more iterations"};
}

void execute(const Sample& command) {
  bp::FactorGraph graph(command.model);
  graph.observe(evidence_of(command, graph));
  const std::string text =
      graph.to_csv(with_context([&] { return command.model.string(); },
                                [&] { return graph.sample(command.count, command.seed, command.options); }));
  if (command.output) return write_file(*command.output, {text});
  print(text);
}

}  // namespace plait::cli
