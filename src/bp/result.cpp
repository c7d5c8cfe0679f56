#include "bp/result.hpp"

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "bp/factor_graph.hpp"

namespace plait::bp {

Result checked_result(const FactorGraph& graph, Result result) {
  if (!result.marginals && !result.assignment && !result.log10_z)
    fail("the result has no marginals, assignment or log10_z");
  if (auto& marginals = result.marginals) {
    if (marginals->size() != element_count(graph.shape()))
      fail("the result has marginals of the shape {}, but the graph's is {}", marginals->shape(),
           graph.shape());
    marginals = Array::from(graph.shape(), to_vector<double>(*marginals));
  }
  if (const auto& states = result.assignment) {
    if (states->size() != graph.variable_count())
      fail("the result assigns {} variables, but the graph has {}", states->size(), graph.variable_count());
    for (std::int64_t variable = 0; const std::int64_t state : states->values<std::int64_t>())
      check_observation(graph, {variable++, state});
  }
  return result;
}

void write_uai(const std::filesystem::path& file, const FactorGraph& graph, const Result& result) {
  if (result.status == Status::contradiction)
    fail("{}: a contradiction has no answer to write", file.string());
  const Result checked = checked_result(graph, result);
  if (checked.marginals) {
    std::vector<std::span<const double>> marginals(graph.variable_count());
    for (std::int64_t variable = 0; variable < graph.variable_count(); ++variable) {
      marginals[variable] = checked.marginals->values<double>().subspan(graph.first_state(variable),
                                                                        graph.state_count(variable));
    }
    formats::write_uai_marginals(file, marginals);
  } else if (checked.assignment) {
    formats::write_uai_assignment(file, checked.assignment->values<std::int64_t>());
  } else {
    formats::write_uai_log10_z(file, checked.log10_z.value());
  }
}

}  // namespace plait::bp
