// Transformations that make exact inference cheaper before any table is formed.
#pragma once

#include "bp/inference.hpp"

namespace plait::bp {

/// Turns long clauses and parity checks, whose tables would be huge, into chains of short factors. The new
/// variables come last. The old variables determine them, so no answer changes.
Factors shorten_factors(const Factors& factors);

/// The graph with its factors of one scope merged into a table, if that leaves no cycle. Returns null
/// otherwise, and if those tables would take more than `most_bytes` or lose their digits.
Factors as_forest(const Factors& factors, std::size_t most_bytes);

/// The number of values that `as_tables` gives.
double size_as_tables(const FactorList& factors, bool keeps_sharing);

/// The same factors in the same order, each as a table. Unless it `keeps_sharing`, their tables lie end to
/// end.
std::shared_ptr<FactorList> as_tables(const FactorList& factors, bool keeps_sharing);

/// Writes the logarithms of `factor` for each joint state of `scope`, with the last variable changing
/// fastest. `states` has the state of each variable of the graph. Those of `scope` must be zero, and are so
/// afterwards.
void tabulate(const FactorList& factors, const Factor& factor, std::span<const std::int32_t> scope,
              std::span<std::int32_t> states, double* table);

/// The variables of `factors`, and the factors with these numbers, in their old order.
FactorList select_factors(const FactorList& factors, std::vector<std::int32_t> numbers);

/// Whether the factor has an entry with a weight of zero.
bool may_rule_out(const FactorList& factors, const Factor& factor);

/// For each variable, in order, the states that the zeros in the factors leave it.
struct Domains {
  std::vector<std::vector<std::int32_t>> states;
  /// This is false if some variable has no state left. Every domain then holds just one state.
  bool are_possible = true;
};
Domains find_domains(const FactorList& factors);

/// Calls `visit(log weight, ranks)` for each joint state that the domains allow, with the last variable
/// changing fastest. `ranks` has the position of each variable's state in its domain.
template <class Visit>
void for_each_entry(const FactorList& factors, const Factor& factor, const Domains& domains,
                    const Visit& visit) {
  std::vector<std::int32_t> ranks(factor.scope.size());
  const auto extent = [&](std::size_t slot) { return factors.states(factor.scope[slot]); };
  const auto state = [&](std::size_t slot) { return domains.states[factor.scope[slot]][ranks[slot]]; };
  for (auto slot = std::ssize(ranks); slot >= 0;) {
    visit(log_weight(factor.kind, factor.values, ranks.size(), extent, state), ranks);
    for (slot = std::ssize(ranks) - 1;
         slot >= 0 && ++ranks[slot] == std::ssize(domains.states[factor.scope[slot]]); --slot)
      ranks[slot] = 0;
  }
}

}  // namespace plait::bp
