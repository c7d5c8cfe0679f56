// The bp library's own Solver does the work, once it has been told which variables the ranks share.
#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "bp/border.hpp"
#include "bp/factor_graph.hpp"
#include "bp/options.hpp"
#include "cluster/communicator.hpp"

namespace plait::cluster {
namespace {

/// One rank's copy of a variable.
struct Copy {
  std::int64_t number;
  std::int32_t rank;
  std::int32_t variable;
  std::int64_t states;
  auto operator<=>(const Copy&) const = default;
};

struct Link {
  std::int32_t variable;
  std::int32_t far_rank;
  std::int32_t far_variable;
  auto operator<=>(const Link&) const = default;
};

/// Sends each copy to the rank that its variable's number picks. Returns the copies that arrive here, sorted.
std::vector<Copy> collect_copies(Ranks& ranks, const Part& part) {
  const auto& [factors, variables] = part;
  if (variables.shape() != Shape{factors.variable_count()} ||
      (variables.size() > 0 && !is_integer(variables.dtype()))) {
    fail("the variables must be {} integers, one for each in this rank's graph, not {} {}",
         factors.variable_count(), variables.dtype(), variables.shape());
  }
  std::vector<std::vector<Copy>> lists(ranks.size());
  for (std::int32_t variable = 0; variable < variables.size(); ++variable) {
    const auto number = load_as<std::int64_t>(variables.dtype(), variables.data(), variable);
    if (number < 0) fail("variable {} has the number {}; they count from 0", variable, number);
    lists[number % ranks.size()].push_back({number, ranks.rank(), variable, factors.state_count(variable)});
  }
  std::vector<Copy> copies = ranks.deliver(lists);
  std::ranges::sort(copies);
  return copies;
}

/// Links each pair of copies of a variable. Returns the links that begin on this rank, sorted.
std::vector<Link> link(Ranks& ranks, std::span<const Copy> copies) {
  std::vector<std::vector<Link>> lists(ranks.size());
  for (auto first = copies.begin(), copy = first; copy != copies.end(); ++copy) {
    if (copy->number != first->number) first = copy;
    for (const Copy& earlier : std::span(first, copy)) {
      if (earlier.rank == copy->rank)
        fail("two variables of rank {} have the number {}", copy->rank, copy->number);
      if (earlier.states != copy->states) {
        fail("variable {} has {} states on rank {}, but {} on rank {}", copy->number, earlier.states,
             earlier.rank, copy->states, copy->rank);
      }
      if (copy->states == 1) continue;
      lists[earlier.rank].push_back({earlier.variable, copy->rank, copy->variable});
      lists[copy->rank].push_back({copy->variable, earlier.rank, earlier.variable});
    }
  }
  std::vector<Link> links = ranks.deliver(lists);
  std::ranges::sort(links);
  return links;
}

std::shared_ptr<const bp::Border> border_of(const std::shared_ptr<Ranks>& ranks, const Part& part) {
  std::vector<std::int32_t> variables;
  std::vector<std::int32_t> owners;
  std::vector<std::int32_t> positions;
  for (const auto [variable, far_rank, far_variable] : link(*ranks, collect_copies(*ranks, part))) {
    variables.push_back(variable);
    owners.push_back(far_rank);
    positions.push_back(far_variable);
  }
  return std::make_shared<bp::Border>(
      bp::Border{ranks, std::move(variables), {*ranks, std::move(owners), positions}});
}

/// The variables of the whole graph, which only rank 0 learns. `ranks.gather` lists the copies of variables
/// rank by rank, and this picks one copy of each from such a list.
class WholeGraph {
 public:
  WholeGraph(const Communicator& ranks, const Part& part) {
    const std::int64_t count = part.factors.variable_count();
    std::vector<std::int64_t> own_states(count);
    for (std::int64_t variable = 0; variable < count; ++variable)
      own_states[variable] = part.factors.state_count(variable);
    const Array states = ranks.gather(Array::from({count}, own_states));
    const Array numbers = ranks.gather(part.variables);
    for (std::int64_t copy = 0, first_state = 0; copy < numbers.size(); ++copy) {
      const std::int64_t width = states.values<std::int64_t>()[copy];
      variables_.push_back({numbers.values<std::int64_t>()[copy], copy, first_state, width});
      first_state += width;
    }
    std::ranges::stable_sort(variables_, {}, &Variable::number);
    const auto repeats = std::ranges::unique(variables_, {}, &Variable::number);
    variables_.erase(repeats.begin(), repeats.end());
  }

  Array assignment(const Array& gathered) const {
    std::vector<std::int64_t> states;
    states.reserve(variables_.size());
    for (const Variable& variable : variables_)
      states.push_back(gathered.values<std::int64_t>()[variable.copy]);
    return Array::from({std::ssize(states)}, states);
  }

  /// The result has the shape that FactorGraph::shape gives.
  Array marginals(const Array& gathered) const {
    const std::vector<double> all = to_vector<double>(gathered);
    std::vector<double> picked;
    for (const Variable& variable : variables_) {
      const auto first = all.begin() + variable.first_state;
      picked.insert(picked.end(), first, first + variable.states);
    }
    const std::int64_t states = variables_.empty() ? 0 : variables_[0].states;
    const bool is_matrix =
        std::ranges::count(variables_, states, &Variable::states) == std::ssize(variables_);
    const Shape shape = is_matrix ? Shape{std::ssize(variables_), states} : Shape{std::ssize(picked)};
    return to_array(gathered.dtype(), shape, picked);
  }

 private:
  struct Variable {
    std::int64_t number;
    /// Its position among all ranks' variables, and that of its first state among all their states.
    std::int64_t copy;
    std::int64_t first_state;
    std::int64_t states;
  };
  std::vector<Variable> variables_;
};

}  // namespace

struct Propagation::State {
  Communicator communicator;
  /// The variables' numbers are a private copy, in int64.
  Part part;
  bp::Solver own;
  std::string name = Access::ranks(communicator)->name_new("Propagation");
};

Propagation::Propagation(const Communicator& ranks, const Part& part, const bp::Settings& settings,
                         const Options& options) {
  const std::shared_ptr<Ranks> all = Access::ranks(ranks);
  all->together([&] {
    if (settings.method > bp::Method::bp)
      fail("the method {} does not run across ranks; use bp, or one process", to_string(settings.method));
    if (settings.factor_marginals) fail("factor marginals are not given across ranks; use one process");
    bp::Settings parallel = settings;
    parallel.method = bp::Method::bp;
    parallel.schedule = bp::Schedule::parallel;
    all->expect_same("settings", describe_options(parallel));
    const bp::Solver own =
        bp::Access::solver(part.factors, border_of(all, part), parallel, for_one_of(*all, options));
    const Array numbers = Array::from(part.variables.shape(), to_vector<std::int64_t>(part.variables));
    state_ = std::make_shared<State>(State{ranks, {part.factors, numbers}, own});
  });
}

bp::Result Propagation::run(const bp::Query& query, const bp::Progress& progress) const {
  Ranks& ranks = *Access::ranks(state_->communicator);
  return together(ranks, [&] {
    ranks.expect_same("call", fmt::format("a {} run of {}", query.warm ? "warm" : "cold", state_->name));
    return state_->own.run(query, [&](std::int64_t iterations, double change) {
      if (progress) ranks.aside([&] { progress(iterations, change); });
    });
  });
}

bp::Result Propagation::gather(const bp::Result& own) const {
  const Communicator& ranks = state_->communicator;
  const bp::FactorGraph& factors = state_->part.factors;
  bp::Result result = own;
  ranks.together([&] {
    ranks.expect_same(
        "call", fmt::format("gathering {} marginals and {} assignment from {}", own.marginals ? "the" : "no",
                            own.assignment ? "the" : "no", state_->name));
    if ((own.marginals && own.marginals->size() != element_count(factors.shape())) ||
        (own.assignment && own.assignment->size() != factors.variable_count()))
      fail("the result to gather is not about the {} variables of this rank", factors.variable_count());
    if (!own.marginals && !own.assignment) return;
    const WholeGraph whole(ranks, state_->part);
    const auto gather_flat = [&](const Array& array) { return ranks.gather(array.reshape({array.size()})); };
    if (own.marginals) result.marginals = whole.marginals(gather_flat(*own.marginals));
    if (own.assignment) result.assignment = whole.assignment(gather_flat(*own.assignment));
  });
  return result;
}

}  // namespace plait::cluster
