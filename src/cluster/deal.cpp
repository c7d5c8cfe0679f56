// A factor goes to the rank that the partition gives its first variable to.
#include "bp/factor_graph.hpp"
#include "cluster/communicator.hpp"
#include "cluster/partition.hpp"

namespace plait::cluster {
namespace {

/// Returns, on rank 0, the rank that owns each variable.
std::vector<std::int32_t> owners_of_variables(Ranks& ranks, const FactorList& factors, Partition partition) {
  std::vector<std::int32_t> tails;
  std::vector<std::int32_t> heads;
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    for (std::size_t slot = 1; slot < factor.scope.size() && partition != Partition::blocks; ++slot) {
      tails.push_back(factor.scope[0]);
      heads.push_back(factor.scope[slot]);
    }
  });
  const Blocks blocks(ranks.count(factors.variable_count()), ranks.size());
  std::optional owners = repartition(ranks, blocks, tails, heads, partition, 0);
  return owners ? std::move(*owners) : blocks.owners(consecutive(0, factors.variable_count()));
}

/// The factors that one rank receives. Their scopes hold the variables' numbers in the whole graph.
struct ReceivedFactors {
  struct Form {
    FactorKind kind;
    std::int32_t arity;
    std::int32_t size;
    bool repeats;  ///< The factor shares the values of the one before, which are not listed again.
  };

  ReceivedFactors(Ranks& ranks, const FactorList& factors, std::span<const std::int32_t> owners) {
    std::vector<std::vector<Form>> all_forms(ranks.size());
    std::vector<std::vector<std::int32_t>> all_scopes(ranks.size());
    std::vector<std::vector<double>> all_values(ranks.size());
    std::vector<std::span<const double>> latest(ranks.size());
    factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      const std::int32_t rank = factor.scope.empty() ? 0 : owners[factor.scope[0]];
      const std::span own(factor.values, factors.check_scope(factor.kind, factor.scope));
      const bool repeats = own.data() == latest[rank].data() && own.size() == latest[rank].size();
      latest[rank] = own;
      all_forms[rank].push_back({factor.kind, static_cast<std::int32_t>(factor.scope.size()),
                                 static_cast<std::int32_t>(own.size()), repeats});
      all_scopes[rank].insert(all_scopes[rank].end(), factor.scope.begin(), factor.scope.end());
      if (!repeats) all_values[rank].insert(all_values[rank].end(), own.begin(), own.end());
    });
    forms = ranks.deliver(std::exchange(all_forms, {}));
    scopes = ranks.deliver(std::exchange(all_scopes, {}));
    values = ranks.deliver(std::exchange(all_values, {}));
  }

  void add_to(FactorList& factors) const {
    const std::int32_t* scope = scopes.data();
    const double* end = values.data();
    for (const auto [kind, arity, size, repeats] : forms) {
      end += repeats ? 0 : size;
      factors.add_factor(kind, {scope, scope + arity}, {end - size, end});
      scope += arity;
    }
  }

  std::vector<Form> forms;
  std::vector<std::int32_t> scopes;
  std::vector<double> values;
};

Part part_of(Ranks& ranks, const FactorList& whole, Partition partition) {
  const std::vector<std::int32_t> owners = owners_of_variables(ranks, whole, partition);
  ReceivedFactors received(ranks, whole, owners);
  // A variable that is in no factor still needs a rank.
  const std::vector<std::int32_t> owned =
      scatter<std::int32_t>(ranks, owners, consecutive(0, std::ssize(owners)));
  received.scopes.insert(received.scopes.end(), owned.begin(), owned.end());
  const std::vector<std::int32_t> variables = compact(received.scopes);

  std::vector<std::int32_t> states(whole.variable_count());
  for (std::int32_t variable = 0; variable < whole.variable_count(); ++variable)
    states[variable] = whole.states(variable);
  FactorList factors;
  for (const std::int32_t count :
       Halo(ranks, std::vector<std::int32_t>(variables.size(), 0), variables).fetch<std::int32_t>(states))
    factors.add_variables(1, count);
  received.add_to(factors);
  return {
      bp::Access::graph_of(std::move(factors)),
      Array::from({std::ssize(variables)}, std::vector<std::int64_t>(variables.begin(), variables.end()))};
}

}  // namespace

Part deal(const Communicator& ranks, const bp::FactorGraph& whole, Partition partition) {
  Ranks& all = *Access::ranks(ranks);
  return together(all, [&] {
    return part_of(all, *bp::Access::factors(all.rank() == 0 ? whole : bp::FactorGraph()), partition);
  });
}

}  // namespace plait::cluster
