// The bp library's own Solver does the work, once it has been told which variables the ranks share.
#include "base/element.hpp"
#include "base/fail.hpp"
#include "bp/border.hpp"
#include "bp/factor_graph.hpp"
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

/// All the copies of some variables, in order. They meet on the rank that the variable's number picks.
std::vector<Copy> meet(Ranks& ranks, const Part& part) {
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

/// Between each two copies of a variable. Returns those that begin on this rank, in order.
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
  for (const auto [variable, far_rank, far_variable] : link(*ranks, meet(*ranks, part))) {
    variables.push_back(variable);
    owners.push_back(far_rank);
    positions.push_back(far_variable);
  }
  return std::make_shared<bp::Border>(
      bp::Border{ranks, std::move(variables), {*ranks, std::move(owners), positions}});
}

std::string describe(const bp::Settings& settings) {
  constexpr std::array kTasks = {"mar", "map", "pr"};
  return fmt::format("({}, {}, damping {}, tol {}, {} {})",
                     kTasks.at(static_cast<std::size_t>(settings.task)), settings.dtype, settings.damping,
                     settings.tol, settings.iterations ? "iterations" : "max_iter",
                     settings.iterations.value_or(settings.max_iter));
}

}  // namespace

struct Propagation::State {
  std::shared_ptr<Ranks> ranks;
  bp::Solver own;
  std::string name = ranks->name_new("Propagation");
};

Propagation::Propagation(const Communicator& ranks, const Part& part, const bp::Settings& settings,
                         const Options& options) {
  const std::shared_ptr<Ranks> all = Access::ranks(ranks);
  all->together([&] {
    if (settings.method > bp::Method::bp)
      fail("the method {} does not run across ranks; use bp, or one process", to_string(settings.method));
    all->expect_same("settings", describe(settings));
    bp::Settings parallel = settings;
    parallel.schedule = bp::Schedule::parallel;
    state_ = std::make_shared<State>(State{
        all, bp::Access::solver(part.factors, border_of(all, part), parallel, for_one_of(*all, options))});
  });
}

bp::Result Propagation::run(const bp::Query& query, const bp::Progress& progress) const {
  Ranks& ranks = *state_->ranks;
  return together(ranks, [&] {
    ranks.expect_same("call", fmt::format("a {} run of {}", query.warm ? "warm" : "cold", state_->name));
    return state_->own.run(query, [&](std::int64_t iterations, double change) {
      if (progress) ranks.aside([&] { progress(iterations, change); });
    });
  });
}

}  // namespace plait::cluster
