// Ancestral sampling. A junction tree first turns any other graph into a Bayesian network.
#include <random>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/interruption.hpp"
#include "base/machine.hpp"
#include "bp/factor_graph.hpp"
#include "bp/junction_tree.hpp"
#include "bp/relevance.hpp"
#include "bp/scales.hpp"
#include "bp/simplify.hpp"

namespace plait::bp {
namespace {

/// Draws each variable in turn from a row of its table, which the states of its parents choose.
class Sampler {
 public:
  explicit Sampler(Factors factors) : factors_(std::move(factors)) {}

  /// The last variable of `scope` comes after the others. The rows of `logs` need not be normalised.
  void add(std::span<const std::int32_t> scope, const double* logs) {
    const auto [known, is_new] =
        tables_.try_emplace({logs, factors_->states(scope.back())}, std::ssize(sums_));
    steps_.push_back({{scope.begin(), scope.end() - 1}, scope.back(), known->second});
    const std::int32_t states = factors_->states(scope.back());
    for (const double* const end = logs + static_cast<std::int64_t>(factors_->table_size(scope));
         is_new && logs != end; logs += states) {
      const double peak = *std::max_element(logs, logs + states);
      double sum = 0;
      for (std::int32_t state = 0; state < states; ++state)
        sums_.push_back(sum += std::exp(logs[state] - peak));
      for (double& share : std::span(sums_).last(states)) share /= sum;
    }
  }

  /// Returns the states of the first `visible` variables.
  Array draw(std::int64_t count, std::int64_t visible, std::uint64_t seed) const {
    Array data = Array::uninitialized(DType::int32, {count, visible});
    std::vector<std::int32_t> states(factors_->variable_count());
    // The engine's output is the same in every standard library, which that of the distributions is not.
    std::mt19937_64 random(seed);
    for (std::int64_t index = 0; index < count; ++index) {
      poll_interruption();
      for (const auto& [parents, variable, table] : steps_) {
        std::int64_t row = 0;
        for (const std::int32_t parent : parents) row = row * factors_->states(parent) + states[parent];
        const std::span sums(&sums_[table + row * factors_->states(variable)], factors_->states(variable));
        const double uniform = static_cast<double>(random() >> 11) * 0x1p-53;
        states[variable] = static_cast<std::int32_t>(
            std::ranges::count_if(sums, [&](double sum) { return sum <= uniform; }));
      }
      std::copy_n(states.begin(), visible, data.mutable_values<std::int32_t>().begin() + index * visible);
    }
    return data;
  }

 private:
  struct Step {
    Scope parents;
    std::int32_t variable;
    std::int64_t table;
  };

  Factors factors_;
  std::vector<Step> steps_;
  std::vector<double> sums_;  // cumulative along each row, up to exactly 1
  std::map<std::pair<const double*, std::int32_t>, std::int64_t> tables_;
};

/// Whether each factor is a table whose rows along its last variable have one sum.
bool are_conditional(const FactorList& factors) {
  // This allows for tables that were float32. It would take a million million samples to show.
  constexpr double kUnseenError = 1e-6;
  bool holds = true;
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    holds = holds && factor.kind == FactorKind::table &&
            rows_sum_alike(factors, factor, factor.scope.size() - 1, kUnseenError);
  });
  return holds;
}

Sampler sampler_of_cliques(const Factors& given, const Options& options) {
  const Factors factors = as_tables(*shorten_factors(given), true);
  TableProduct product;
  for (std::int32_t variable = 0; variable < factors->variable_count(); ++variable)
    product.extents.push_back(factors->states(variable));
  factors->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    product.tables.push_back(
        {ops::Contraction::Space::tables, factors->offset_of(factor), product.open_scope(factor.scope)});
  });
  Elimination elimination = product.find_order(kFullSearch);
  // The cliques exist in the workspace, in the output and in the sampler.
  if (!elimination.is_complete || elimination.entries > ops::Contraction::kLargestTerm ||
      3 * elimination.entries * sizeof(double) > static_cast<double>(memory_limit(options.max_memory))) {
    fail(
        "the graph is no Bayesian network whose rows sum to 1, and exact samples need tables of {} variables, which do not fit in memory",
        elimination.width + 1);
  }
  JunctionTree tree(std::move(product), std::move(elimination.order), true);
  const std::int64_t total = tree.remainder().offset;
  const std::vector<Table> cliques = tree.cliques();

  Graph graph;
  Program program;
  Script script(graph, program);
  const Array values = values_of(factors);
  const Value tables = script.input("tables", DType::float64, values.shape());
  graph.output("work", contract(tree.contractions(), ops::Semiring::sum, tables, tables.slice(1, 0, 1)));
  const Array work = Engine(graph, program, options).evaluate({{"tables", values}}).at("work");
  const std::span<const double> logs = work.values<double>();
  if (logs[total] == kImpossible)
    fail("there is nothing to sample: {}", describe_failure(Status::contradiction));
  check_precision(logs[total]);

  Sampler sampler(factors);
  for (const Table& clique : cliques) sampler.add(clique.scope, &logs[clique.offset]);
  return sampler;
}

}  // namespace

Array FactorGraph::sample(std::int64_t count, std::uint64_t seed, const Options& options) const {
  const FloatMode mode(false);
  if (count < 0) fail("the number of samples cannot be {}", count);
  const Factors factors = without_large_peaks(Access::factors(*this), Task::mar);
  const Network network = as_network(*this);
  if (!network.flaw.empty() || !are_conditional(*factors))
    return sampler_of_cliques(factors, options).draw(count, variable_count(), seed);
  Sampler sampler(factors);
  for (const std::int32_t number : network.order)
    sampler.add(factors->factor(number).scope, factors->factor(number).values);
  return sampler.draw(count, variable_count(), seed);
}

}  // namespace plait::bp
