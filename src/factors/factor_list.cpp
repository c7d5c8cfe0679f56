#include "factors/factor_list.hpp"

#include <optional>

#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"

namespace plait {
namespace {

std::optional<std::int32_t> repeated_in(std::span<const std::int32_t> scope) {
  constexpr std::size_t kLongestToSearch = 16;
  if (scope.size() <= kLongestToSearch) {
    for (auto variable = scope.begin(); variable != scope.end(); ++variable) {
      if (std::find(scope.begin(), variable, *variable) != variable) return *variable;
    }
    return std::nullopt;
  }
  std::vector<std::int32_t> sorted(scope.begin(), scope.end());
  std::ranges::sort(sorted);
  const auto twice = std::ranges::adjacent_find(sorted);
  return twice != sorted.end() ? std::optional(*twice) : std::nullopt;
}

}  // namespace

Factor FactorList::factor(std::int32_t number) const {
  const Run& run = *std::prev(std::ranges::upper_bound(runs_, number, {}, &Run::first));
  return factor_of(run, number - run.first);
}

std::vector<FactorList::Batch> FactorList::batches() const {
  std::vector<Batch> batches;
  batches.reserve(runs_.size());
  for (const Run& run : runs_) {
    batches.push_back(
        {run.kind, run.count, std::span(scopes_).subspan(run.scopes, std::int64_t{run.count} * run.arity),
         std::span(values_).subspan(run.values, (run.is_shared ? 1 : run.count) * run.size), run.is_shared});
  }
  return batches;
}

bool FactorList::has_structure_of(const FactorList& other) const {
  if (first_states_ != other.first_states_ || scopes_ != other.scopes_ ||
      factor_count() != other.factor_count())
    return false;
  // The scopes end in the same places if they do so wherever the arity of either list changes.
  const auto ends_match = [](const FactorList& a, const FactorList& b) {
    return std::ranges::all_of(
        a.runs_, [&](const Run& run) { return std::ssize(b.factor(run.first).scope) == run.arity; });
  };
  return ends_match(*this, other) && ends_match(other, *this);
}

std::int64_t FactorList::check_scope(FactorKind kind, std::span<const std::int32_t> scope) const {
  std::int64_t entries = 1;
  for (const std::int32_t variable : scope) {
    if (variable < 0 || variable >= variable_count())
      fail("variable {} is out of range: the graph has {} variables", variable, variable_count());
    if ((kind == FactorKind::clause || kind == FactorKind::parity) && states(variable) != 2)
      fail("clauses and parity checks need two states, but variable {} has {}", variable, states(variable));
    if (kind == FactorKind::table) entries *= states(variable);
    if (entries > limits::kEntriesOfFactor)
      fail("a table over these {} variables is past the limit of {} entries", scope.size(),
           limits::kEntriesOfFactor);
  }
  if (const auto twice = repeated_in(scope)) fail("variable {} is in one factor's scope twice", *twice);
  switch (kind) {
    case FactorKind::table: return entries;
    case FactorKind::clause: return std::ssize(scope);
    case FactorKind::parity: return 1;
    case FactorKind::distance: break;
  }
  if (states(scope[0]) != states(scope[1])) {
    fail("variables {} and {} must have as many states as each other, but have {} and {}", scope[0], scope[1],
         states(scope[0]), states(scope[1]));
  }
  return 2;
}

void FactorList::check_room(std::int64_t edges, std::int64_t values) const {
  if (edges > limits::kEdges - edge_count() || factor_count() >= limits::kEdges)
    fail("the graph would be past the limit of {} edges or factors", limits::kEdges);
  if (values > limits::kEntries - std::ssize(values_))
    fail("the graph's tables would be past the limit of {} entries in all", limits::kEntries);
  static const std::size_t memory = available_memory();
  if (const std::size_t bytes = (values_.size() + values) * sizeof(double); bytes > memory)
    fail("the graph's tables need {}, but there is only {} of memory", format_bytes(bytes),
         format_bytes(memory));
}

void FactorList::add_variables(std::int64_t count, std::int64_t states) {
  if (count < 0) fail("the number of variables cannot be {}", count);
  if (states < 1 || states > limits::kStatesOfVariable)
    fail("a variable must have from 1 to {} states, not {}", limits::kStatesOfVariable, states);
  if (count > (limits::kStates - state_count()) / states)
    fail("the variables would be past the limit of {} states in all", limits::kStates);
  if (count > 0 && variable_count() > 0 && states != this->states(0)) is_uniform_ = false;
  for (std::int64_t i = 0; i < count; ++i)
    first_states_.push_back(static_cast<std::int32_t>(state_count() + states));
}

void FactorList::add_factor(FactorKind kind, std::span<const std::int32_t> scope,
                            std::span<const double> values) {
  check_scope(kind, scope);
  check_room(std::ssize(scope), std::ssize(values));
  if (!runs_.empty()) {
    Run& run = runs_.back();
    if (run.kind == kind && run.arity == std::ssize(scope) && run.size == std::ssize(values) &&
        run.values + (run.is_shared ? 1 : run.count) * run.size == std::ssize(values_)) {
      const bool repeats = std::ranges::equal(values, std::span(values_).last(values.size()));
      if (run.count == 1) run.is_shared = repeats;
      if (!run.is_shared || repeats) {
        ++run.count;
        scopes_.insert(scopes_.end(), scope.begin(), scope.end());
        if (!run.is_shared) values_.insert(values_.end(), values.begin(), values.end());
        return;
      }
    }
  }
  const Room room = add_factors(kind, 1, std::ssize(scope), std::ssize(values), false);
  std::ranges::copy(scope, room.scopes.begin());
  std::ranges::copy(values, room.values.begin());
}

FactorList::Room FactorList::add_factors(FactorKind kind, std::int64_t count, std::int64_t arity,
                                         std::int64_t size, bool shared) {
  check_room(count * std::max<std::int64_t>(arity, 1), shared ? size : count * size);
  const Run run{kind,           static_cast<std::int32_t>(arity),
                factor_count(), static_cast<std::int32_t>(count),
                edge_count(),   std::ssize(values_),
                size,           shared};
  try {
    values_.resize(run.values + (shared ? size : count * size));
    scopes_.resize(run.scopes + count * arity);
    runs_.push_back(run);
  } catch (const std::bad_alloc&) {
    values_.resize(run.values);
    scopes_.resize(run.scopes);
    throw;
  }
  return {std::span(scopes_).subspan(run.scopes), std::span(values_).subspan(run.values)};
}

std::size_t FactorList::split_before(std::int32_t number) {
  if (number == factor_count()) return runs_.size();
  const std::size_t place = std::ranges::upper_bound(runs_, number, {}, &Run::first) - runs_.begin() - 1;
  Run rest = runs_[place];
  const std::int32_t before = number - rest.first;
  if (before == 0) return place;
  rest.first = number;
  rest.count -= before;
  rest.scopes += std::int64_t{before} * rest.arity;
  rest.values += rest.is_shared ? 0 : before * rest.size;
  runs_.insert(runs_.begin() + static_cast<std::ptrdiff_t>(place) + 1, rest);
  runs_[place].count = before;
  return place + 1;
}

void FactorList::set_table(std::int32_t number, std::span<const double> logs) {
  if (const Factor old = factor(number); old.kind == FactorKind::table && !old.is_shared) {
    std::ranges::copy(logs, values_.begin() + offset_of(old));
    return;
  }
  check_room(0, std::ssize(logs));
  const std::int64_t offset = std::ssize(values_);
  values_.insert(values_.end(), logs.begin(), logs.end());
  split_before(number + 1);
  Run& own = runs_[split_before(number)];
  own = {FactorKind::table, own.arity, number, 1, own.scopes, offset, std::ssize(logs), false};
}

}  // namespace plait
