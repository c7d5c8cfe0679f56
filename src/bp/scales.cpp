#include "bp/scales.hpp"

#include <ranges>

#include "ops/indexing.hpp"

namespace plait::bp {
namespace {

Value owners_of_states(Script& script, const FactorList& factors) {
  std::vector<std::int64_t> owners;
  for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable)
    owners.resize(factors.first_state(variable + 1), variable);
  return indices_of(script, owners);
}

}  // namespace

double large_peak_of(std::span<const double> logs) {
  const double peak = std::ranges::max(logs);
  return std::abs(peak) > kLargestPeak && peak != kImpossible ? peak : 0;
}

Factors without_large_peaks(const Factors& factors, Task task) {
  const auto is_large = [](double log) { return std::abs(log) > kLargestPeak && log != kImpossible; };
  if (std::ranges::none_of(factors->values(), is_large)) return factors;

  std::shared_ptr<FactorList> scaled;
  std::span<const double> table;
  double peak = 0;
  double sum = 0;
  factors->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    if (factor.kind != FactorKind::table) return;
    if (factor.values != table.data()) {  // a shared table is changed once
      table = {factor.values, static_cast<std::size_t>(factors->check_scope(factor.kind, factor.scope))};
      peak = large_peak_of(table);
      if (peak == 0) return;
      if (!scaled) scaled = std::make_shared<FactorList>(*factors);
      for (double& log : scaled->values().subspan(table.data() - factors->values().data(), table.size()))
        log -= peak;
    }
    sum += peak;
  });
  if (!scaled) return factors;
  if (task != Task::mar) scaled->add_factor(FactorKind::table, {}, std::array{sum});
  return scaled;
}

Value peaks_of_variables(const FactorList& factors, const Value& logs) {
  const std::int32_t count = factors.variable_count();
  const auto is_like_first = [&](std::int32_t variable) {
    return factors.states(variable) == factors.states(0);
  };
  if (std::ranges::all_of(std::views::iota(0, count), is_like_first))
    return logs.reshape({logs.dim(0), count, -1}).max({2});
  const Value lowest = logs.number(kImpossible).broadcast_to({count, logs.dim(0)});
  const Value variables = owners_of_states(logs.script(), factors);
  return apply<ops::Scatter>({lowest, variables, logs.transposed()}, ops::Function::maximum)[0].transposed();
}

Value take_out_large_peaks(const FactorList& factors, Value& unaries) {
  const Value peaks = peaks_of_variables(factors, unaries);
  const Value size = abs(peaks);
  const Value large_peaks = where(size > kLargestPeak && size < HUGE_VAL, peaks, 0);
  unaries -= gather(large_peaks, owners_of_states(unaries.script(), factors), 1);
  return large_peaks.sum({1});
}

}  // namespace plait::bp
