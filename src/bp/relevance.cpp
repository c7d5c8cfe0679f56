#include "bp/relevance.hpp"

#include "bp/simplify.hpp"

namespace plait::bp {

bool rows_sum_alike(const FactorList& factors, const Factor& factor, std::size_t slot, double tolerance) {
  const std::int64_t states = factors.states(factor.scope[slot]);
  const auto stride = static_cast<std::int64_t>(factors.table_size(factor.scope.subspan(slot + 1)));
  const auto rows = static_cast<std::int64_t>(factors.table_size(factor.scope)) / states;
  tolerance += 16 * std::numeric_limits<double>::epsilon() * static_cast<double>(states);
  double peak = kImpossible;
  for (std::int64_t state = 0; state < states; ++state) peak = std::max(peak, factor.values[state * stride]);
  if (peak == kImpossible) return false;
  double first = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    const double* const logs = factor.values + row / stride * stride * states + row % stride;
    double sum = 0;
    for (std::int64_t state = 0; state < states; ++state) {
      if (logs[state * stride] > kImpossible) sum += std::exp(logs[state * stride] - peak);
    }
    if (row == 0) first = sum;
    if (std::abs(sum - first) > tolerance * first) return false;
  }
  return true;
}

Relevance::Relevance(const FactorList& factors)
    : factors_(&factors),
      incidence_(factors),
      fixed_states_(factors.variable_count(), -1),
      own_factors_(factors.variable_count(), -1) {
  const double* last_table = nullptr;  // a shared one is searched once
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    const bool is_repeat =
        factor.kind == FactorKind::table && std::exchange(last_table, factor.values) == factor.values;
    has_zeros_.push_back(is_repeat ? static_cast<bool>(has_zeros_.back()) : may_rule_out(factors, factor));
    if (factor.kind != FactorKind::table) last_table = nullptr;
    if (factor.kind != FactorKind::table || factor.scope.size() != 1) return;
    const std::span logs(factor.values, factors.states(factor.scope[0]));
    if (std::ranges::count(logs, kImpossible) + 1 == std::ssize(logs))
      fixed_states_[factor.scope[0]] =
          static_cast<std::int32_t>(std::ranges::max_element(logs) - logs.begin());
  });
  for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable) {
    if (fixed_states_[variable] >= 0) fixed_variables_.push_back(variable);
  }
  find_barren();
}

/// A variable is barren if it is in just one factor, and summing it out of that leaves a constant. Taking the
/// factor away may make others so. In a Bayesian network that is every variable, with its own table. A row
/// that was rounded to six digits is evidence about its parents, however weak, and stays.
void Relevance::find_barren() {
  std::vector<std::int32_t> degrees(factors_->variable_count());
  std::vector<std::int32_t> leaves;
  for (std::int32_t variable = 0; variable < factors_->variable_count(); ++variable) {
    degrees[variable] = static_cast<std::int32_t>(incidence_.of(variable).size());
    if (degrees[variable] == 1) leaves.push_back(variable);
  }
  std::vector<bool> is_gone(factors_->factor_count());
  // The links of a chain share a table, which is summed once.
  std::tuple<const double*, std::int32_t, double> last_rows{};
  bool are_rows_alike = false;
  while (!leaves.empty()) {
    const std::int32_t leaf = leaves.back();
    leaves.pop_back();
    if (degrees[leaf] != 1) continue;
    const std::int32_t number =
        *std::ranges::find_if(incidence_.of(leaf), [&](std::int32_t own) { return !is_gone[own]; });
    const Factor factor = factors_->factor(number);
    if (factor.kind != FactorKind::table) continue;
    const std::size_t slot = std::ranges::find(factor.scope, leaf) - factor.scope.begin();
    const std::tuple rows(factor.values, factors_->states(leaf),
                          factors_->table_size(factor.scope.subspan(slot)));
    if (std::exchange(last_rows, rows) != rows) are_rows_alike = rows_sum_alike(*factors_, factor, slot);
    if (!are_rows_alike) continue;
    is_gone[number] = true;
    own_factors_[leaf] = number;
    for (const std::int32_t variable : factor.scope) {
      if (--degrees[variable] == 1) leaves.push_back(variable);
    }
  }
  for (std::int32_t number = 0; number < factors_->factor_count(); ++number) {
    if (!is_gone[number]) core_.push_back(number);
  }
}

std::vector<std::int32_t> Relevance::ancestry(std::vector<std::int32_t> variables) const {
  // The core has no barren variable, so it leads to no other factor.
  std::vector<std::int32_t> numbers = core_;
  std::vector<bool> is_seen(factors_->variable_count());
  while (!variables.empty()) {
    const std::int32_t variable = variables.back();
    variables.pop_back();
    if (is_seen[variable] || own_factors_[variable] < 0) continue;
    is_seen[variable] = true;
    const std::span<const std::int32_t> scope =
        factors_->factor(numbers.emplace_back(own_factors_[variable])).scope;
    variables.insert(variables.end(), scope.begin(), scope.end());
  }
  return numbers;
}

std::vector<std::int32_t> Relevance::find(std::span<const std::int32_t> targets,
                                          std::span<const std::int32_t> observed,
                                          std::span<const std::int32_t> uncertain) const {
  std::vector<std::int32_t> named(targets.begin(), targets.end());
  named.insert(named.end(), observed.begin(), observed.end());
  named.insert(named.end(), uncertain.begin(), uncertain.end());
  const std::vector<std::int32_t> needed = ancestry(std::move(named));
  std::vector<bool> is_waiting(factors_->factor_count());
  for (const std::int32_t number : needed) is_waiting[number] = true;
  std::vector<bool> is_closed(factors_->variable_count());
  for (const std::int32_t variable : observed) is_closed[variable] = true;

  std::vector<std::int32_t> part;
  part.reserve(needed.size());
  const auto take = [&](std::int32_t number) {
    if (is_waiting[number]) part.push_back(number);
    is_waiting[number] = false;
  };
  const auto cross = [&](std::int32_t variable) {
    if (!is_closed[variable]) std::ranges::for_each(incidence_.of(variable), take);
    is_closed[variable] = true;
  };
  const auto spread_from = [&](std::size_t next) {
    for (; next < part.size(); ++next) std::ranges::for_each(factors_->factor(part[next]).scope, cross);
  };
  std::ranges::for_each(targets, cross);
  spread_from(0);
  const std::size_t connected = part.size();

  // What is separated from the targets can still make the evidence impossible, but only by a zero.
  for (const std::int32_t number : needed) {
    if (has_zeros_[number]) take(number);
  }
  spread_from(connected);
  return part;
}

}  // namespace plait::bp
