#include "report/text.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "base/utf8.hpp"
#include "formats/printable.hpp"
#include "passes/labels.hpp"

namespace plait::report {
namespace {

std::size_t count_characters(std::string_view utf8) { return std::ranges::count_if(utf8, begins_character); }

std::string in_time(std::optional<double> seconds) {
  return seconds ? ", in " + format_seconds(*seconds) : "";
}

}  // namespace

void Table::add(std::vector<std::string> cells) {
  cells.resize(alignments_.size());
  for (std::string& cell : cells) cell = formats::printable(cell);
  rows_.push_back(std::move(cells));
}

std::string Table::text(std::string_view indent) const {
  std::vector<std::size_t> widths(alignments_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], count_characters(row[i]));
  }
  std::string text;
  for (const auto& row : rows_) {
    text += indent;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::size_t padding = widths[i] - count_characters(row[i]);
      const std::size_t before = alignments_[i] == '<' ? 0 : padding;
      text.append(before, ' ').append(row[i]).append(padding - before + 2, ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string format_seconds(double seconds) {
  if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
  return seconds < 1 ? fmt::format("{:.2f} ms", seconds * 1e3) : fmt::format("{:.2f} s", seconds);
}

std::string format_share(double part, double whole) {
  return fmt::format("{:.1f}%", whole > 0 ? 100 * part / whole : 0);
}

std::string abridged(const std::string& label) {
  std::vector<std::string_view> names = passes::names_in(label);
  if (names.size() < 2) return label;
  std::string_view path = names[0];
  for (const std::string_view name : names) path = {path.begin(), std::ranges::mismatch(path, name).in1};
  path = path.substr(0, path.rfind('/') + 1);
  if (path.size() < 2) return label;
  for (std::string_view& name : names) name.remove_prefix(path.size());
  return fmt::format("{}{{{}}}", path, fmt::join(names, " + "));
}

nn::Port fixed_port(const std::string& name, DType dtype, const Shape& shape) {
  std::vector<nn::Dim> dims;
  for (const std::int64_t extent : shape) dims.push_back({extent, ""});
  return {name, dtype, dims};
}

std::vector<nn::Port> fixed_inputs(const nn::Model& model, const NamedArrays& arrays) {
  std::vector<nn::Port> inputs = model.inputs();
  for (nn::Port& port : inputs) port = fixed_port(port.name, port.dtype, arrays.at(port.name).shape());
  return inputs;
}

std::vector<nn::Port> fixed_outputs(const Engine& engine) {
  std::vector<nn::Port> outputs;
  for (const auto& [name, dtype, shape] : engine.outputs()) outputs.push_back(fixed_port(name, dtype, shape));
  return outputs;
}

std::string describe_size(std::int64_t rows, std::int64_t cols, bool is_complex, std::int64_t entries) {
  return fmt::format("{} x {}{}, {} entries", rows, cols, is_complex ? " complex" : "", entries);
}

std::string describe_size(const sparse::Matrix& matrix) {
  return describe_size(matrix.m(), matrix.n(), matrix.is_complex(), matrix.n_nonzero_elements());
}

std::string describe_status(const sparse::Solution& solution, std::optional<double> seconds) {
  return fmt::format("{}: residual {:.2e}{}", to_string(solution.status), solution.residual,
                     in_time(seconds));
}

std::vector<std::string> cells_of(const sparse::Attempt& attempt) {
  return {std::string(to_string(attempt.method)),  std::string(to_string(attempt.precond)),
          std::string(to_string(attempt.status)),  std::to_string(attempt.iterations),
          fmt::format("{:.2e}", attempt.residual), attempt.note};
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

std::string describe_status(const bp::Result& result, bp::Method method, std::optional<double> seconds) {
  const std::string_view status = to_string(result.status);
  if (result.status == bp::Status::contradiction) return fmt::format("{}: no assignment is possible", status);
  if (method == bp::Method::exact) return fmt::format("{}, by a junction tree{}", status, in_time(seconds));
  if (method == bp::Method::brute) return fmt::format("{}, by brute force{}", status, in_time(seconds));
  if (result.status == bp::Status::exact) return fmt::format("{}{}", status, in_time(seconds));
  return fmt::format("{} after {} iteration{} of {}{}; the answer is approximate", status, result.iterations,
                     result.iterations == 1 ? "" : "s",
                     method == bp::Method::trws ? "TRW-S" : "belief propagation", in_time(seconds));
}

std::span<const double> marginal_of(const bp::FactorGraph& graph, const bp::Result& result,
                                    std::int64_t variable) {
  return result.marginals->values<double>().subspan(graph.first_state(variable), graph.state_count(variable));
}

std::string assigned_state(const bp::FactorGraph& graph, const bp::Result& result, std::int64_t variable) {
  return graph.state_name(variable, result.assignment->values<std::int64_t>()[variable]);
}

}  // namespace plait::report
