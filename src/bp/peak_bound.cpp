#include "bp/peak_bound.hpp"

#include "bp/scales.hpp"
#include "ops/assignments.hpp"

namespace plait::bp {
namespace {

double peak_of(const ops::MessageGraph& graph, const ops::MessageGraph::Group& group, const double* values) {
  if (group.kind == FactorKind::distance) return std::max(-values[1], 0.0);
  if (group.kind != FactorKind::table) return 0;
  std::size_t entries = 1;
  for (const ops::MessageGraph::Slot& slot : graph.slots_of(group)) entries *= slot.states;
  return std::ranges::max(std::span(values, entries));
}

}  // namespace

Value sum_of_peaks(const ops::MessageGraph& graph, const Value& unaries) {
  double sum = graph.constant;
  double size = std::abs(sum);
  for (const ops::MessageGraph::Group& group : graph.groups) {
    const double* last = nullptr;  // a shared table is searched once
    double peak = 0;
    for (std::int32_t factor = 0; factor < group.count; ++factor) {
      const double* values = graph.values_of(group, factor);
      if (std::exchange(last, values) != values) peak = peak_of(graph, group, values);
      sum += peak;
      size += std::abs(peak);
    }
  }

  Script& script = unaries.script();
  Value logs = as_type(unaries, DType::float64);
  if (sum == kImpossible || logs.dim(1) == 0) return logs.number(sum).broadcast_to({logs.dim(0)});
  // Any order of adding up the terms errs by less than this share of their sizes.
  const double error = std::numeric_limits<double>::epsilon() * 2 *
                       (static_cast<double>(graph.factors->factor_count()) + graph.factors->variable_count());
  const double slack = ops::rounding_slack(unaries.dtype()) + error;
  const auto raised = [&](const Value& terms) { return max(terms * (1 + slack), terms * (1 - slack)); };
  logs = raised(logs);
  if (!graph.priors.empty()) logs += raised(script.constant(Array::from({logs.dim(1)}, graph.priors)));
  return peaks_of_variables(*graph.factors, logs).sum({1}) + (sum + slack * size);
}

}  // namespace plait::bp
