// A FactorGraph's variables and their names. add_factors.cpp has the rest.
#include "bp/factor_graph.hpp"

#include <set>

#include "base/float_mode.hpp"
#include "formats/text.hpp"

namespace plait::bp {
namespace {

/// A number stands for a position, unless the item at that position is named by another number.
template <class NameOf>
std::optional<std::int64_t> position_called(std::string_view name, std::int64_t first_number,
                                            std::int64_t count, const NameOf& name_of) {
  const std::optional<std::int64_t> number = formats::parse_integer(name);
  if (!number || *number < first_number || *number - first_number >= count) return std::nullopt;
  // Data with gaps is often held as floats, whose names are "1.0" and "2.0".
  const std::optional<double> other = formats::parse_real(name_of(*number - first_number));
  if (other && std::fmod(*other, 1) == 0 && *other != static_cast<double>(*number)) return std::nullopt;
  return *number - first_number;
}

template <class NameOf>
std::string some_names(std::int64_t count, const NameOf& name_of) {
  constexpr std::int64_t kMostListed = 10;
  std::vector<std::string> names(std::min(count, kMostListed));
  for (std::int64_t i = 0; i < std::ssize(names); ++i) names[i] = name_of(i);
  if (count > kMostListed) names.back() = "..., " + name_of(count - 1);
  return count == 0 ? "none" : fmt::to_string(fmt::join(names, ", "));
}

}  // namespace

FactorGraph::FactorGraph() : state_(std::make_shared<State>()) {}

FactorGraph::FactorGraph(const std::filesystem::path& file) {
  const FloatMode mode(false);
  state_ = std::make_shared<State>(State{formats::read_factor_graph(file)});
}

FactorGraph::State& FactorGraph::own_state() {
  if (state_.use_count() > 1) state_ = std::make_shared<State>(*state_);
  return *state_;
}

std::int64_t FactorGraph::add_variables(std::int64_t count, std::int64_t states) {
  own_state().factors.add_variables(count, states);
  return variable_count() - count;
}

std::int64_t FactorGraph::add_variable(const std::string& name, std::int64_t states) {
  if (name.empty()) fail("a variable's name cannot be empty");
  if (state_->named.find(name) != nullptr) fail("there is a variable named {:?} already", name);
  const std::int64_t variable = add_variables(1, states);
  state_->variables.resize(variable);
  state_->variables.push_back(name);
  state_->named.insert(name, static_cast<std::int32_t>(variable));
  return variable;
}

std::int64_t FactorGraph::add_variable(const std::string& name, const std::vector<std::string>& states) {
  for (std::set<std::string_view> seen; const std::string& state : states) {
    if (!seen.insert(state).second) fail("the variable {:?} has two states named {:?}", name, state);
  }
  const std::int64_t variable = add_variable(name, std::ssize(states));
  state_->states.resize(variable);
  state_->states.push_back(states);
  return variable;
}

std::int64_t FactorGraph::variable_count() const { return state_->factors.variable_count(); }
std::int64_t FactorGraph::factor_count() const { return state_->factors.factor_count(); }
std::int64_t FactorGraph::edge_count() const { return state_->factors.edge_count(); }

std::int64_t FactorGraph::first_state(std::int64_t variable) const {
  if (variable < 0 || variable >= variable_count())
    fail("variable {} is out of range: the graph has {} variables", variable, variable_count());
  return state_->factors.first_state(static_cast<std::int32_t>(variable));
}

std::int64_t FactorGraph::state_count(std::int64_t variable) const {
  const std::int64_t first = first_state(variable);
  return state_->factors.first_state(static_cast<std::int32_t>(variable + 1)) - first;
}

Shape FactorGraph::shape() const {
  const FactorList& factors = state_->factors;
  if (!factors.is_uniform()) return {factors.state_count()};
  return {variable_count(), variable_count() > 0 ? factors.states(0) : 0};
}

std::string FactorGraph::variable_name(std::int64_t variable) const {
  first_state(variable);
  const bool is_named = variable < std::ssize(state_->variables) && !state_->variables[variable].empty();
  return is_named ? state_->variables[variable] : std::to_string(variable + state_->first_number);
}

std::string FactorGraph::state_name(std::int64_t variable, std::int64_t state) const {
  check_observation(*this, {variable, state});
  const bool is_named = variable < std::ssize(state_->states) && !state_->states[variable].empty();
  return is_named ? state_->states[variable][state] : std::to_string(state);
}

std::int64_t FactorGraph::find_variable(std::string_view name) const {
  if (const std::int32_t* variable = state_->named.find(name)) return *variable;
  const auto name_of = [&](std::int64_t variable) { return variable_name(variable); };
  if (const auto variable = position_called(name, state_->first_number, variable_count(), name_of))
    return *variable;
  fail("there is no variable {:?}; the variables are {}", name, some_names(variable_count(), name_of));
}

std::int64_t FactorGraph::find_state(std::int64_t variable, std::string_view name) const {
  const std::int64_t count = state_count(variable);
  if (variable < std::ssize(state_->states)) {
    const std::vector<std::string>& names = state_->states[variable];
    if (const auto found = std::ranges::find(names, name); found != names.end()) return found - names.begin();
  }
  const auto name_of = [&](std::int64_t state) { return state_name(variable, state); };
  if (const auto state = position_called(name, 0, count, name_of)) return *state;
  fail_for_state(*this, variable, name);
}

void fail_for_state(const FactorGraph& graph, std::int64_t variable, std::string_view name) {
  const auto name_of = [&](std::int64_t state) { return graph.state_name(variable, state); };
  fail("variable {} has no state {:?}; its states are {}", graph.variable_name(variable), name,
       some_names(graph.state_count(variable), name_of));
}

Evidence FactorGraph::read_evidence(const std::filesystem::path& file) const {
  Evidence evidence;
  for (const auto& [variable, state] : formats::read_uai_evidence(file, state_->factors))
    evidence.push_back({variable, state});
  return evidence;
}

Network as_network(const FactorGraph& graph) {
  return plait::as_network(Access::content(graph).factors, [&](std::int32_t variable) {
    return "variable " + graph.variable_name(variable);
  });
}

void check_observation(const FactorGraph& graph, const Observation& observation) {
  const auto [variable, state] = observation;
  if (state < 0 || state >= graph.state_count(variable)) {
    fail("state {} is out of range for variable {}, which has {} states", state,
         graph.variable_name(variable), graph.state_count(variable));
  }
}

}  // namespace plait::bp
