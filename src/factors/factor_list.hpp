// A factor graph as plain data: what files hold, and what every method of inference starts from.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace plait {

/// The logarithm of a weight of zero.
inline constexpr double kImpossible = -std::numeric_limits<double>::infinity();

/// The comment on each kind says what the values of such a factor are.
enum class FactorKind : std::uint8_t {
  /// The logarithm of the weight of each joint state, with the last variable changing fastest.
  table,
  /// For each of its binary variables, the state that satisfies the factor. One must be in that state.
  clause,
  /// 0 or 1: the parity that its binary variables must add up to.
  parity,
  /// A slope and a cap. Two variables in different states `a` and `b` cost `min(slope * |a - b|, cap)`.
  distance,
};

/// What a factor of kind `distance` costs.
inline double distance_cost(const double* values, std::int32_t distance) {
  return distance == 0 ? 0 : std::min(values[0] * distance, values[1]);
}

/// The logarithm of a factor's weight, if its variable `slot` has `extent(slot)` states and is in
/// `state(slot)`.
template <class Extent, class State>
double log_weight(FactorKind kind, const double* values, std::size_t arity, const Extent& extent,
                  const State& state) {
  std::int64_t total = 0;
  switch (kind) {
    case FactorKind::table:
      for (std::size_t slot = 0; slot < arity; ++slot) total = total * extent(slot) + state(slot);
      return values[total];
    case FactorKind::clause:
      for (std::size_t slot = 0; slot < arity; ++slot) {
        if (static_cast<double>(state(slot)) == values[slot]) return 0;
      }
      return kImpossible;
    case FactorKind::parity:
      for (std::size_t slot = 0; slot < arity; ++slot) total += state(slot);
      return static_cast<double>(total % 2) == values[0] ? 0 : kImpossible;
    case FactorKind::distance: break;
  }
  return -distance_cost(values, static_cast<std::int32_t>(std::abs(state(0) - state(1))));
}

struct Factor {
  FactorKind kind;
  std::span<const std::int32_t> scope;
  const double* values;
  /// Whether the factors beside it in the list have the very same values.
  bool is_shared;
};

/// Variables and factors, both numbered in the order in which they were added.
class FactorList {
 public:
  std::int32_t variable_count() const { return static_cast<std::int32_t>(first_states_.size() - 1); }
  std::int32_t states(std::int32_t variable) const {
    return first_state(variable + 1) - first_state(variable);
  }
  /// Where a variable's states begin, in the list of every state of every variable.
  std::int32_t first_state(std::int32_t variable) const { return first_states_[variable]; }
  std::int32_t state_count() const { return first_states_.back(); }
  /// Whether all variables have equally many states.
  bool is_uniform() const { return is_uniform_; }

  std::int32_t factor_count() const { return runs_.empty() ? 0 : runs_.back().first + runs_.back().count; }
  std::int64_t edge_count() const { return std::ssize(scopes_); }
  Factor factor(std::int32_t number) const;
  /// The values of all factors.
  std::span<const double> values() const { return values_; }
  std::span<double> values() { return values_; }

  /// Calls `visit(number, factor)` on each factor in order.
  template <class Visit>
  void for_each_factor(const Visit& visit) const {
    for (const Run& run : runs_) {
      for (std::int32_t i = 0; i < run.count; ++i) visit(run.first + i, factor_of(run, i));
    }
  }

  /// Consecutive factors of one kind and size, with their scopes and values end to end.
  struct Batch {
    FactorKind kind;
    std::int64_t count;
    std::span<const std::int32_t> scopes;
    std::span<const double> values;  ///< Those of one factor, if they are shared.
    bool is_shared;
  };
  std::vector<Batch> batches() const;

  /// The number of joint states of `scope`.
  double table_size(std::span<const std::int32_t> scope) const {
    double size = 1;
    for (const std::int32_t variable : scope) size *= states(variable);
    return size;
  }
  /// Where a factor's values begin among those of all.
  std::int64_t offset_of(const Factor& factor) const { return factor.values - values_.data(); }

  /// Whether the two have the same variables and scopes.
  bool has_structure_of(const FactorList& other) const;
  /// Whether they differ only in the numbers that `values` holds.
  bool has_layout_of(const FactorList& other) const {
    return has_structure_of(other) && runs_ == other.runs_;
  }

  /// The logarithm of the factor's weight, where `state(variable)` gives each variable's state.
  template <class State>
  double log_weight(const Factor& factor, const State& state) const {
    return plait::log_weight(
        factor.kind, factor.values, factor.scope.size(),
        [&](std::size_t slot) { return states(factor.scope[slot]); },
        [&](std::size_t slot) { return state(factor.scope[slot]); });
  }

  /// Refuses a scope that names a variable twice or one that does not exist, or does not suit `kind`.
  /// Returns how many values such a factor has.
  std::int64_t check_scope(FactorKind kind, std::span<const std::int32_t> scope) const;
  /// Refuses more edges and values than the limits, or the machine's memory, allow.
  void check_room(std::int64_t edges, std::int64_t values) const;

  /// Refuses counts that are past the limits.
  void add_variables(std::int64_t count, std::int64_t states);

  /// Adds one factor, after `check_scope` and `check_room`.
  void add_factor(FactorKind kind, std::span<const std::int32_t> scope, std::span<const double> values);

  /// Room for the caller to fill with scopes that it has checked, and with their values.
  struct Room {
    std::span<std::int32_t> scopes;
    std::span<double> values;
  };
  /// Adds `count` factors with `size` values each, or `size` values in all if they are `shared`.
  Room add_factors(FactorKind kind, std::int64_t count, std::int64_t arity, std::int64_t size, bool shared);

  /// Makes a factor a table of these logarithms. Factors that shared its values keep them.
  void set_table(std::int32_t number, std::span<const double> logs);

 private:
  /// Factors of one kind and size, so that a large graph spends nothing on each but its scope and values.
  struct Run {
    FactorKind kind;
    std::int32_t arity;
    std::int32_t first;
    std::int32_t count;
    std::int64_t scopes;
    std::int64_t values;
    std::int64_t size;
    bool is_shared;
    bool operator==(const Run&) const = default;
  };

  /// Makes the factor `number` the first of a run, and returns that run's position.
  std::size_t split_before(std::int32_t number);

  Factor factor_of(const Run& run, std::int64_t i) const {
    return {run.kind, std::span(scopes_).subspan(run.scopes + i * run.arity, run.arity),
            values_.data() + run.values + (run.is_shared ? 0 : i * run.size), run.is_shared};
  }

  std::vector<std::int32_t> first_states_{0};
  bool is_uniform_ = true;
  std::vector<Run> runs_;
  std::vector<std::int32_t> scopes_;
  std::vector<double> values_;
};

}  // namespace plait
