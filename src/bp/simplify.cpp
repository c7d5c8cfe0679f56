#include "bp/simplify.hpp"

#include <deque>

#include "bp/incidence.hpp"

namespace plait::bp {
namespace {

/// A chain of this many links has more entries than the table that it would replace.
constexpr std::size_t kLongestTabulated = 5;

bool is_long(const Factor& factor) {
  return factor.kind != FactorKind::table && factor.scope.size() > kLongestTabulated;
}

/// Each new variable says whether the literals so far satisfy the clause, or holds their parity.
void add_chain(FactorList& factors, const Factor& factor) {
  const bool is_clause = factor.kind == FactorKind::clause;
  std::int32_t carry = factor.scope[0];
  double satisfying = factor.values[0];
  for (std::size_t slot = 1; slot + 1 < factor.scope.size(); ++slot) {
    std::array<double, 8> table{};
    for (int entry = 0; entry < 8; ++entry) {
      const int before = entry / 4;
      const int state = entry / 2 % 2;
      const bool after = is_clause ? before == satisfying || state == factor.values[slot] : before != state;
      table[entry] = (entry % 2 == 1) == after ? 0 : kImpossible;
    }
    factors.add_variables(1, 2);
    const std::int32_t next = factors.variable_count() - 1;
    factors.add_factor(FactorKind::table, std::array{std::exchange(carry, next), factor.scope[slot], next},
                       table);
    satisfying = 1;
  }
  factors.add_factor(factor.kind, std::array{carry, factor.scope.back()},
                     is_clause ? std::vector{satisfying, factor.values[factor.scope.size() - 1]}
                               : std::vector{factor.values[0]});
}

bool may_rule_out(const FactorList& factors, const Factor& factor) {
  if (factor.kind != FactorKind::table) return factor.kind != FactorKind::distance;
  const std::span<const double> table(factor.values, factors.check_scope(factor.kind, factor.scope));
  return std::ranges::find(table, kImpossible) != table.end();
}

}  // namespace

Factors shorten_factors(const Factors& factors) {
  bool any_is_long = false;
  factors->for_each_factor(
      [&](std::int32_t /*number*/, const Factor& factor) { any_is_long |= is_long(factor); });
  if (!any_is_long) return factors;
  const auto shortened = std::make_shared<FactorList>();
  for (std::int32_t variable = 0; variable < factors->variable_count(); ++variable)
    shortened->add_variables(1, factors->states(variable));
  factors->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    if (is_long(factor)) return add_chain(*shortened, factor);
    shortened->add_factor(factor.kind, factor.scope,
                          {factor.values, factor.values + factors->check_scope(factor.kind, factor.scope)});
  });
  return shortened;
}

Domains find_domains(const FactorList& factors) {
  Domains domains{std::vector<std::vector<std::int32_t>>(factors.variable_count())};
  for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable) {
    domains.states[variable].resize(factors.states(variable));
    std::iota(domains.states[variable].begin(), domains.states[variable].end(), 0);
  }

  // Arc consistency: a state stays only while every factor has an entry that supports it.
  const Incidence incidence(factors);
  std::deque<std::int32_t> queue;
  std::vector<bool> is_resting(factors.factor_count());
  const double* last_table = nullptr;  // a shared one is searched once
  bool has_zeros = false;
  factors.for_each_factor([&](std::int32_t number, const Factor& factor) {
    if (factor.kind != FactorKind::table || std::exchange(last_table, factor.values) != factor.values)
      has_zeros = may_rule_out(factors, factor);
    if (factor.kind != FactorKind::table) last_table = nullptr;
    if (has_zeros) queue.push_back(number);
  });
  std::vector<std::vector<bool>> is_supported;
  for (; !queue.empty(); queue.pop_front()) {
    const Factor factor = factors.factor(queue.front());
    is_supported.resize(factor.scope.size());
    for (std::size_t slot = 0; slot < factor.scope.size(); ++slot)
      is_supported[slot].assign(domains.states[factor.scope[slot]].size(), false);
    bool is_possible = false;
    for_each_entry(factors, factor, domains, [&](double log, const std::vector<std::int32_t>& ranks) {
      if (log == kImpossible) return;
      is_possible = true;
      for (std::size_t slot = 0; slot < ranks.size(); ++slot) is_supported[slot][ranks[slot]] = true;
    });
    if (!is_possible) return {std::vector(factors.variable_count(), std::vector{0}), false};
    for (std::size_t slot = 0; slot < factor.scope.size(); ++slot) {
      std::vector<std::int32_t>& states = domains.states[factor.scope[slot]];
      std::size_t kept = 0;
      for (std::size_t rank = 0; rank < states.size(); ++rank) {
        if (is_supported[slot][rank]) states[kept++] = states[rank];
      }
      if (kept == states.size()) continue;
      states.resize(kept);
      for (const std::int32_t number : incidence.of(factor.scope[slot])) {
        if (is_resting[number]) queue.push_back(number);
        is_resting[number] = false;
      }
    }
    is_resting[queue.front()] = true;
  }
  return domains;
}

}  // namespace plait::bp
