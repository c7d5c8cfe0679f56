#include "bp/simplify.hpp"

#include <deque>
#include <map>

#include "base/limits.hpp"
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

/// A variable with one state joins nothing, so it is left out.
std::vector<std::int32_t> sorted_scope(const FactorList& factors, const Factor& factor) {
  std::vector<std::int32_t> scope;
  std::ranges::copy_if(factor.scope, std::back_inserter(scope),
                       [&](std::int32_t variable) { return factors.states(variable) > 1; });
  std::ranges::sort(scope);
  return scope;
}

/// The first factor that has the scope of the factor `number`, which may be that factor itself.
std::int32_t first_with_scope_of(const FactorList& factors, const Incidence& incidence, std::int32_t number) {
  const std::vector<std::int32_t> scope = sorted_scope(factors, factors.factor(number));
  const std::int32_t rarest =
      std::ranges::min(scope, {}, [&](std::int32_t variable) { return incidence.of(variable).size(); });
  return *std::ranges::find_if(incidence.of(rarest), [&](std::int32_t other) {
    return sorted_scope(factors, factors.factor(other)) == scope;
  });
}

/// From the first factor of a scope to the later ones.
using Repeats = std::multimap<std::int32_t, std::int32_t>;

/// Returns nothing if the graph has a cycle besides those that repeated scopes make.
std::optional<Repeats> find_repeats(const FactorList& factors) {
  // Union-find: a factor closes a cycle if two of its variables are connected already.
  std::vector<std::int32_t> parents(factors.variable_count());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root_of = [&](std::int32_t variable) {
    while (parents[variable] != variable) variable = parents[variable] = parents[parents[variable]];
    return variable;
  };
  const auto try_to_join = [&](const Factor& factor) {
    for (std::int32_t joined = -1; const std::int32_t variable : factor.scope) {
      if (factors.states(variable) == 1) continue;
      const std::int32_t root = root_of(variable);
      if (root == joined) return false;
      if (joined < 0) joined = root;
      parents[root] = joined;
    }
    return true;
  };

  std::optional<Repeats> repeats = Repeats();
  std::optional<Incidence> incidence;
  factors.for_each_factor([&](std::int32_t number, const Factor& factor) {
    if (!repeats || try_to_join(factor)) return;
    if (!incidence) incidence.emplace(factors);
    if (const std::int32_t first = first_with_scope_of(factors, *incidence, number); first != number) {
      repeats->emplace(first, number);
    } else {
      repeats.reset();
    }
  });
  return repeats;
}

std::shared_ptr<FactorList> with_variables_of(const FactorList& factors) {
  auto copy = std::make_shared<FactorList>();
  for (std::int32_t variable = 0; variable < factors.variable_count(); ++variable)
    copy->add_variables(1, factors.states(variable));
  return copy;
}

void add_copy(FactorList& factors, const Factor& factor) {
  factors.add_factor(factor.kind, factor.scope,
                     {factor.values, factor.values + factors.check_scope(factor.kind, factor.scope)});
}

/// Calls `visit(first, count)` for each stretch of factors whose tables have one shape, and which all share
/// their values or all do not.
template <class Visit>
void for_each_stretch(const FactorList& factors, const Visit& visit) {
  const auto states = [&](std::int32_t variable) { return factors.states(variable); };
  for (std::int32_t first = 0; const FactorList::Batch& batch : factors.batches()) {
    const std::size_t arity = batch.scopes.size() / batch.count;
    const auto scope = [&](std::int32_t i) { return batch.scopes.subspan(i * arity, arity); };
    for (std::int32_t begin = 0, end = 0; begin < batch.count; begin = end) {
      while (end < batch.count && std::ranges::equal(scope(begin), scope(end), {}, states, states)) ++end;
      visit(first + begin, end - begin);
    }
    first += static_cast<std::int32_t>(batch.count);
  }
}

}  // namespace

bool may_rule_out(const FactorList& factors, const Factor& factor) {
  if (factor.kind == FactorKind::distance)
    return distance_cost(factor.values, factors.states(factor.scope[0]) - 1) == -kImpossible;
  if (factor.kind != FactorKind::table) return true;
  const std::span table(factor.values, static_cast<std::size_t>(factors.table_size(factor.scope)));
  return std::ranges::find(table, kImpossible) != table.end();
}

void tabulate(const FactorList& factors, const Factor& factor, std::span<const std::int32_t> scope,
              std::span<std::int32_t> states, double* table) {
  for (auto last = scope.rbegin(); true; last = scope.rbegin()) {
    *table++ = factors.log_weight(factor, [&](std::int32_t variable) { return states[variable]; });
    for (; last != scope.rend() && ++states[*last] == factors.states(*last); ++last) states[*last] = 0;
    if (last == scope.rend()) return;
  }
}

double size_as_tables(const FactorList& factors, bool keeps_sharing) {
  double size = 0;
  for_each_stretch(factors, [&](std::int32_t first, std::int32_t count) {
    const Factor factor = factors.factor(first);
    size += factors.table_size(factor.scope) * (keeps_sharing && factor.is_shared ? 1 : count);
  });
  return size;
}

std::shared_ptr<FactorList> as_tables(const FactorList& factors, bool keeps_sharing) {
  const std::shared_ptr<FactorList> tables = with_variables_of(factors);
  std::vector<std::int32_t> states(factors.variable_count());
  for_each_stretch(factors, [&](std::int32_t first, std::int32_t count) {
    const Factor model = factors.factor(first);
    const std::int64_t size = factors.check_scope(FactorKind::table, model.scope);
    const bool is_shared = keeps_sharing && model.is_shared;
    const FactorList::Room room =
        tables->add_factors(FactorKind::table, count, std::ssize(model.scope), size, is_shared);
    std::copy_n(model.scope.data(), room.scopes.size(), room.scopes.begin());
    for (std::int32_t i = 0; i < (is_shared ? 1 : count); ++i) {
      const Factor factor = factors.factor(first + i);
      tabulate(factors, factor, factor.scope, states, &room.values[i * size]);
    }
  });
  return tables;
}

FactorList select_factors(const FactorList& factors, std::vector<std::int32_t> numbers) {
  std::ranges::sort(numbers);
  const std::shared_ptr<FactorList> selection = with_variables_of(factors);
  for (const std::int32_t number : numbers) add_copy(*selection, factors.factor(number));
  return std::move(*selection);
}

Factors shorten_factors(const Factors& factors) {
  bool any_is_long = false;
  factors->for_each_factor(
      [&](std::int32_t /*number*/, const Factor& factor) { any_is_long |= is_long(factor); });
  if (!any_is_long) return factors;
  const std::shared_ptr<FactorList> shortened = with_variables_of(*factors);
  factors->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    if (is_long(factor)) return add_chain(*shortened, factor);
    add_copy(*shortened, factor);
  });
  return shortened;
}

Factors as_forest(const Factors& factors, std::size_t most_bytes) {
  const std::optional<Repeats> repeats = find_repeats(*factors);
  if (!repeats) return nullptr;
  if (repeats->empty()) return factors;

  std::vector<bool> is_repeat(factors->factor_count());
  double entries = 0;
  for (std::int32_t previous = -1; const auto& [first, later] : *repeats) {
    is_repeat[later] = true;
    if (std::exchange(previous, first) != first) entries += factors->table_size(factors->factor(first).scope);
  }
  if (entries * sizeof(double) > static_cast<double>(most_bytes) ||
      entries > static_cast<double>(limits::kEntries - std::ssize(factors->values())))
    return nullptr;

  const std::shared_ptr<FactorList> merged = with_variables_of(*factors);
  std::vector<std::int32_t> states(factors->variable_count());
  std::vector<double> table;
  std::vector<double> other;
  for (std::int32_t number = 0; number < factors->factor_count(); ++number) {
    const Factor factor = factors->factor(number);
    const auto [begin, end] = repeats->equal_range(number);
    if (begin == end) {
      if (!is_repeat[number]) add_copy(*merged, factor);
      continue;
    }
    table.resize(static_cast<std::size_t>(factors->table_size(factor.scope)));
    other.resize(table.size());
    tabulate(*factors, factor, factor.scope, states, table.data());
    for (auto repeat = begin; repeat != end; ++repeat) {
      tabulate(*factors, factors->factor(repeat->second), factor.scope, states, other.data());
      std::ranges::transform(table, other, table.begin(), std::plus());
    }
    // Huge costs that oppose each other have swamped the rest, which normalised messages would not show.
    if (const double peak = std::ranges::max(table); peak != kImpossible && std::abs(peak) > kLargestLogZ)
      return nullptr;
    merged->add_factor(FactorKind::table, factor.scope, table);
  }
  return merged;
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
    // A distance never rules a state out alone, since the two variables may agree.
    if (factor.kind != FactorKind::table || std::exchange(last_table, factor.values) != factor.values)
      has_zeros = factor.kind != FactorKind::distance && may_rule_out(factors, factor);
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
