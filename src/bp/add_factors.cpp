// Factors to and from arrays.
#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/shape.hpp"
#include "bp/factor_graph.hpp"

namespace plait::bp {
namespace {

double number_at(const Array& array, std::int64_t index) {
  return load_as<double>(array.dtype(), array.data(), index);
}

/// Scopes that have been checked, and wait for their values.
class Scopes {
 public:
  Scopes(const FactorList& factors, FactorKind kind, const Array& array) : kind_(kind) {
    const Shape& shape = array.shape();
    if ((!is_integer(array.dtype()) && array.size() > 0) || shape.empty() || shape.size() > 2)
      fail("scopes must be integers [factors, arity], not {} {}", array.dtype(), shape);
    count_ = shape.size() == 2 ? shape[0] : 1;
    arity_ = shape.back();
    if ((kind == FactorKind::clause || kind == FactorKind::parity) && shape == Shape{0})
      fail(
          "an empty list of scopes is ambiguous: give [[]] for a factor on no variables, "
          "or the shape [0, arity] for no factors");
    if (kind == FactorKind::distance && arity_ != 2) fail("these factors join 2 variables, not {}", arity_);
    factors.check_room(std::max(array.size(), count_), 0);
    variables_ = narrowed(array);
    std::int64_t factor = 0;
    with_context([&] { return fmt::format("scope {}", factor); },
                 [&] {
                   for (; factor < count_; ++factor) check_scope(factors, factor);
                 });
  }

  std::int64_t arity() const { return arity_; }
  /// The shape of a table over any one of the scopes.
  const Shape& extents() const { return extents_; }

  /// Whether `values` have the shape `each` and so are shared. It refuses them unless they have that shape,
  /// or that shape for each factor, and `is_valid` accepts every number.
  template <class Valid>
  bool check(std::string_view name, const Array& values, const Shape& each, std::string_view rule,
             const Valid& is_valid) const {
    const Shape all = splice(each, 0, 0, {count_});
    if (count_ > 0 && values.shape() != each && values.shape() != all)
      fail("{} must have the shape {}, or {} to be shared, not {}", name, all, each, values.shape());
    for (std::int64_t i = 0; i < values.size(); ++i) {
      if (!is_valid(number_at(values, i)))
        fail("{} must be {}, but element {} is {}", name, rule, i, number_at(values, i));
    }
    return values.shape() == each;
  }

  /// `value(i)` gives the `size` values of each factor in turn.
  template <class Value>
  void add_to(FactorList& factors, std::int64_t size, bool shared, const Value& value) const {
    if (count_ == 0) return;
    const auto [scopes, values] = factors.add_factors(kind_, count_, arity_, size, shared && count_ > 1);
    std::ranges::copy(variables_, scopes.begin());
    for (std::int64_t i = 0; i < std::ssize(values); ++i) values[i] = value(i);
  }

 private:
  std::vector<std::int32_t> narrowed(const Array& array) const {
    std::vector<std::int32_t> variables(array.size());
    visit_dtype(array.dtype(), [&, data = array.data()]<class From>() {
      for (std::int64_t i = 0; std::is_integral_v<From> && i < std::ssize(variables); ++i) {
        const auto variable = convert<std::int64_t>(load<From>(data, i));
        if (!std::in_range<std::int32_t>(variable)) fail_for_variable(i, variable);
        variables[i] = static_cast<std::int32_t>(variable);
      }
    });
    return variables;
  }

  [[noreturn]] void fail_for_variable(std::int64_t position, std::int64_t variable) const {
    fail("scope {}: variable {} is out of range", position / arity_, variable);
  }

  void check_scope(const FactorList& factors, std::int64_t factor) {
    const std::span scope = std::span(variables_).subspan(factor * arity_, arity_);
    // Pairs come by the million. Where all variables are alike, the first pair has stood for the sizes of
    // all.
    const auto exists = [&](std::int32_t variable) {
      return variable >= 0 && variable < factors.variable_count();
    };
    if (factor > 0 && arity_ == 2 && factors.is_uniform() && scope[0] != scope[1] && exists(scope[0]) &&
        exists(scope[1]))
      return;
    factors.check_scope(kind_, scope);
    for (std::int64_t slot = 0; kind_ == FactorKind::table && slot < arity_; ++slot) {
      if (factor == 0) extents_.push_back(factors.states(scope[slot]));
      if (factors.states(scope[slot]) != extents_[slot]) {
        fail("variable {} has {} states, where that of scope 0 has {}; add tables of each shape apart",
             scope[slot], factors.states(scope[slot]), extents_[slot]);
      }
    }
  }

  FactorKind kind_;
  std::vector<std::int32_t> variables_;
  std::int64_t count_;
  std::int64_t arity_;
  Shape extents_;
};

bool is_bit(double value) { return value == 0 || value == 1; }

double to_log(double value, Scale scale) {
  if (scale == Scale::potentials) return std::log(value);
  return scale == Scale::logs ? value : -value;
}

/// Returns whether the tables are shared.
bool check_tables(const Scopes& scopes, const Array& tables, Scale scale) {
  constexpr std::array kRules = {"finite potentials, zero or more", "logarithms that are finite or -inf",
                                 "costs that are finite or inf"};
  return scopes.check("tables", tables, scopes.extents(), kRules.at(static_cast<std::size_t>(scale)),
                      [&](double value) {
                        return scale == Scale::potentials ? value >= 0 && std::isfinite(value)
                                                          : to_log(value, scale) < -kImpossible;
                      });
}

Factor factor_at(const FactorList& factors, std::int64_t number) {
  if (number < 0 || number >= factors.factor_count())
    fail("factor {} is out of range: the graph has {} factors", number, factors.factor_count());
  return factors.factor(static_cast<std::int32_t>(number));
}

}  // namespace

std::vector<std::int64_t> FactorGraph::scope(std::int64_t factor) const {
  const std::span<const std::int32_t> variables = factor_at(state_->factors, factor).scope;
  return {variables.begin(), variables.end()};
}

Array FactorGraph::table(std::int64_t factor, Scale scale) const {
  const FloatMode mode(false);
  const FactorList& factors = state_->factors;
  const Factor own = factor_at(factors, factor);
  factors.check_scope(FactorKind::table, own.scope);
  Shape shape;
  for (const std::int32_t variable : own.scope) shape.push_back(factors.states(variable));
  Array table = Array::uninitialized(DType::float64, shape);
  Shape states(shape.size());
  for (double& value : table.mutable_values<double>()) {
    const double log = log_weight(
        own.kind, own.values, shape.size(), [&](std::size_t slot) { return shape[slot]; },
        [&](std::size_t slot) { return states[slot]; });
    value = scale == Scale::potentials ? std::exp(log) : to_log(log, scale);
    for (auto slot = std::ssize(shape) - 1; slot >= 0 && ++states[slot] == shape[slot]; --slot)
      states[slot] = 0;
  }
  return table;
}

void FactorGraph::set_table(std::int64_t factor, const Array& table, Scale scale) {
  const FloatMode mode(false);
  const std::vector<std::int64_t> variables = scope(factor);
  const Array scopes = Array::from({std::ssize(variables)}, variables);
  check_tables(Scopes(state_->factors, FactorKind::table, scopes), table, scale);
  std::vector<double> logs = to_vector<double>(table);
  for (double& value : logs) value = to_log(value, scale);
  own_state().factors.set_table(static_cast<std::int32_t>(factor), logs);
}

void FactorGraph::add_tables(const Array& scopes, const Array& tables, Scale scale) {
  const FloatMode mode(false);
  const Scopes checked(state_->factors, FactorKind::table, scopes);
  const bool shared = check_tables(checked, tables, scale);
  std::int64_t size = 1;
  for (const std::int64_t extent : checked.extents()) size *= extent;
  checked.add_to(own_state().factors, size, shared,
                 [&](std::int64_t i) { return to_log(number_at(tables, i), scale); });
}

void FactorGraph::add_clauses(const Array& scopes, const Array& negated) {
  const Scopes checked(state_->factors, FactorKind::clause, scopes);
  const bool shared = checked.check("negated", negated, {checked.arity()}, "true or false", is_bit);
  checked.add_to(own_state().factors, checked.arity(), shared,
                 [&](std::int64_t i) { return 1 - number_at(negated, i); });
}

void FactorGraph::add_nands(const Array& scopes) {
  const Scopes checked(state_->factors, FactorKind::clause, scopes);
  checked.add_to(own_state().factors, checked.arity(), true, [](std::int64_t /*i*/) { return 0; });
}

void FactorGraph::add_parity_checks(const Array& scopes, const std::optional<Array>& odd) {
  const Scopes checked(state_->factors, FactorKind::parity, scopes);
  const bool shared = !odd || checked.check("odd", *odd, {}, "true or false", is_bit);
  checked.add_to(own_state().factors, 1, shared,
                 [&](std::int64_t i) { return odd ? number_at(*odd, i) : 0; });
}

void FactorGraph::add_potts(const Array& scopes, const Array& cost) {
  const FloatMode mode(false);
  const Scopes checked(state_->factors, FactorKind::distance, scopes);
  const bool shared =
      checked.check("cost", cost, {}, "finite or inf", [](double value) { return value > kImpossible; });
  checked.add_to(own_state().factors, 2, shared,
                 [&](std::int64_t i) { return i % 2 == 0 ? -kImpossible : number_at(cost, i / 2); });
}

void FactorGraph::add_truncated_linear(const Array& scopes, const Array& slope, const Array& cap) {
  const FloatMode mode(false);
  const Scopes checked(state_->factors, FactorKind::distance, scopes);
  const auto is_valid = [](double value) { return value >= 0; };
  const std::array shared = {checked.check("slope", slope, {}, "zero or more", is_valid),
                             checked.check("cap", cap, {}, "zero or more", is_valid)};
  checked.add_to(own_state().factors, 2, shared[0] && shared[1], [&](std::int64_t i) {
    return number_at(i % 2 == 0 ? slope : cap, shared[i % 2] ? 0 : i / 2);
  });
}

void FactorGraph::observe(const Evidence& evidence) {
  for (const Observation& observation : evidence) check_observation(*this, observation);
  for (const auto [variable, state] : evidence) {
    std::vector<double> logs(state_count(variable), kImpossible);
    logs[state] = 0;
    own_state().factors.add_factor(FactorKind::table, std::array{static_cast<std::int32_t>(variable)}, logs);
  }
}

}  // namespace plait::bp
