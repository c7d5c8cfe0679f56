// Exact inference: its cost, and its graph program.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "bp/factor_graph.hpp"
#include "bp/junction_tree.hpp"
#include "graph/front_end.hpp"

namespace plait::bp {
namespace {

/// Work is counted in table entries that are visited, each of which takes a core about 2 ns. `automatic`
/// allows some seconds.
constexpr double kQuickWork = 4e9;
constexpr Effort kQuickSearch{8 * kQuickWork, 5e7, 4e8, 500, 8192};
constexpr Effort kFullSearch{1e30, 4e8, 4e8, 1500};
/// The cost of the search and of planning the contractions on the host, for each variable and each edge.
constexpr double kWorkPerEdge = 900;
constexpr double kBytesPerEdge = 900;
/// Up to this work a graph with no cycle gets a junction tree too, since every device has kernels for that.
constexpr double kMostWorkOnForest = 7e7;

/// Progress is reported after about this many entries.
constexpr std::int64_t kEntriesPerOp = 1 << 26;

std::string format_large_bytes(double bytes) {
  return bytes < 1e15 ? format_bytes(static_cast<std::size_t>(bytes)) : fmt::format("{:.1e} bytes", bytes);
}

double size_of_graph(const FactorList& factors) {
  return static_cast<double>(factors.edge_count() + factors.variable_count());
}

/// Marginals take a pass up the tree, and one down that is twice as long.
double work_of(const FactorList& factors, Task task, double entries) {
  return kWorkPerEdge * size_of_graph(factors) + (task == Task::mar ? 3 : 1) * entries;
}

/// The width and entries of a junction tree on a forest, whose cliques are its factors. Long clauses and
/// parity checks become chains, which have 8 entries in each link.
ExactCost cliques_of_forest(const FactorList& factors) {
  ExactCost cost;
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    const std::int64_t arity = std::ssize(factor.scope);
    const bool is_chain = factor.kind == FactorKind::clause || factor.kind == FactorKind::parity;
    double entries = 1;
    for (const std::int32_t variable : factor.scope) entries *= factors.states(variable);
    cost.entries += is_chain ? 8 * static_cast<double>(arity) : entries;
    cost.width = std::max(cost.width, is_chain ? std::min<std::int64_t>(arity - 1, 2) : arity - 1);
  });
  return cost;
}

bool is_small_forest(const FactorList& forest, Task task) {
  return work_of(forest, task, cliques_of_forest(forest).entries) <= kMostWorkOnForest;
}

class Exact final : public Inference {
 public:
  Exact(const Factors& factors, Task task, const Effort& effort)
      : factors_(shorten_factors(factors)),
        visible_(factors->variable_count()),
        task_(task),
        domains_(find_domains(*factors_)) {
    Neighbors neighbors(factors_->variable_count());
    factors_->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      const std::vector<std::int32_t> scope = open_scope(factor, domains_);
      for (const std::int32_t variable : scope)
        std::ranges::remove_copy(scope, std::back_inserter(neighbors[variable]), variable);
    });
    std::vector<std::int32_t> states;
    for (std::vector<std::int32_t>& own : neighbors) {
      std::ranges::sort(own);
      own.erase(std::unique(own.begin(), own.end()), own.end());
      states.push_back(static_cast<std::int32_t>(domains_.states[states.size()].size()));
    }
    const Elimination elimination = find_elimination(neighbors, states, effort);
    cost_ = {elimination.width, elimination.entries, elimination.kept_entries * sizeof(double),
             elimination.is_complete};
    if (!elimination.is_complete || elimination.largest_kept > ops::Contraction::kLargestTerm) return;
    tree_ = std::make_shared<JunctionTree>(*factors_, domains_, elimination.order, visible_, task);
    // Beside the tree's own memory, this counts the tables on the host, and for each state a unary, an answer
    // and their positions.
    cost_.bytes = static_cast<double>(tree_->work_size + 2 * tree_->tables_size +
                                      6 * std::int64_t{factors_->state_count()}) *
                      sizeof(double) +
                  kBytesPerEdge * size_of_graph(*factors_);
  }

  double work() const { return work_of(*factors_, task_, cost_.entries); }
  const ExactCost& cost() const { return cost_; }
  bool fits(std::size_t bytes) const { return tree_ && cost_.bytes <= static_cast<double>(bytes); }

  Method method() const override { return Method::exact; }
  double size() const override { return cost_.entries; }

  NamedTensors append(Script& script, const Cases& cases) const override {
    const graph::Label label(script.graph(), "exact inference");
    const Value tables = script.constant(tabulate());
    Value unaries = as_type(cases.unaries, DType::float64);
    if (std::ssize(tree_->unaries) < unaries.dim(1))
      unaries = gather(unaries, indices_of(script, tree_->unaries), 1);
    const Value work = contract(script, {tables, unaries}, cases.progress);

    const Value total = work.slice(1, tree_->total, tree_->total + 1);
    const Value is_possible = is_finite(total);
    const Value log10_total = to_log10(where(is_possible, total, kImpossible)).flatten();
    NamedTensors results;
    if (task_ == Task::pr) {
      results["log10_z"] = log10_total;
    } else if (task_ == Task::mar) {
      results[kExactLogZ] = total.flatten();
      const Value marginals = exp(gather(work, indices_of(script, tree_->marginals), 1));
      results["marginals"] = as_type(where(is_possible, marginals, 0), cases.unaries.dtype());
    } else {
      const Value ranks = apply<ops::TraceBack>({tables, unaries, work}, tree_->contractions, tree_)[0];
      results["assignment"] = where(is_possible, states_at(ranks.slice(1, 0, visible_)), 0);
      results["log10_score"] = log10_total;
    }
    add_exact_status(is_possible.flatten(), results);
    return results;
  }

 private:
  Array tabulate() const {
    Array tables = Array::uninitialized(DType::float64, {1, tree_->tables_size});
    double* next = tables.mutable_values<double>().data();
    *next++ = kImpossible;
    for (const std::int32_t number : tree_->tabulated)
      for_each_entry(*factors_, factors_->factor(number), domains_,
                     [&](double log, const auto& /*ranks*/) { *next++ = log; });
    return tables;
  }

  Value contract(Script& script, std::vector<Value> operands, const std::string& progress) const {
    for (ops::Contractions rest = tree_->contractions; !rest.empty();) {
      std::size_t count = 0;
      for (std::int64_t entries = 0; count < rest.size() && entries < kEntriesPerOp;)
        entries += rest[count++].size();
      const Value work =
          apply<ops::Contract>(operands, rest.first(count), tree_, semiring_of(task_), tree_->work_size)[0];
      operands = {operands[0], operands[1], work};
      rest = rest.subspan(count);
      if (!progress.empty()) send(script, script.constant(Array::zeros(DType::float64, {2})), progress);
    }
    return operands[2];
  }

  /// Converts positions in the variables' domains to states.
  Value states_at(const Value& ranks) const {
    std::vector<std::int64_t> firsts;
    std::vector<std::int64_t> states;
    for (const std::vector<std::int32_t>& domain : std::span(domains_.states).first(visible_)) {
      firsts.push_back(std::ssize(states));
      states.insert(states.end(), domain.begin(), domain.end());
    }
    return gather(indices_of(ranks.script(), states), ranks + indices_of(ranks.script(), firsts));
  }

  Factors factors_;
  std::int32_t visible_;
  Task task_;
  Domains domains_;
  ExactCost cost_;
  std::shared_ptr<const JunctionTree> tree_;
};

std::unique_ptr<Inference> set_up_on_forest(const Factors& factors, Task task, std::size_t most_bytes) {
  if (is_small_forest(*factors, task)) {
    auto exact = std::make_unique<Exact>(factors, task, kQuickSearch);
    if (exact->fits(most_bytes)) return exact;
  }
  std::unique_ptr<Inference> tree = set_up_tree(factors, task);
  if (const double bytes = tree->size() * sizeof(double); bytes > static_cast<double>(most_bytes)) {
    fail("exact inference needs {} of memory, past the limit of {}; raise max memory",
         format_large_bytes(bytes), format_bytes(most_bytes));
  }
  return tree;
}

/// A user who has set no limit has not asked for all the memory there is, either.
std::size_t modest_limit(std::size_t max_memory) {
  return max_memory > 0 ? max_memory : std::min(available_memory(), address_space_limit()) / 2;
}

std::unique_ptr<Inference> set_up_if_quick(const Factors& factors, Task task, std::size_t most_bytes) {
  const double set_up_bytes = kBytesPerEdge * size_of_graph(*factors);
  if (work_of(*factors, task, 0) > kQuickWork || set_up_bytes > static_cast<double>(most_bytes))
    return nullptr;
  auto exact = std::make_unique<Exact>(factors, task, kQuickSearch);
  return exact->fits(most_bytes) && exact->work() <= kQuickWork ? std::move(exact) : nullptr;
}

}  // namespace

std::unique_ptr<Inference> set_up_exact(const Factors& factors, const Settings& settings,
                                        std::size_t max_memory) {
  const std::size_t most_bytes = memory_limit(max_memory);
  if (const Factors forest = as_forest(factors, modest_limit(max_memory)))
    return set_up_on_forest(forest, settings.task, most_bytes);
  if (settings.method == Method::automatic)
    return set_up_if_quick(factors, settings.task, modest_limit(max_memory));
  auto exact = std::make_unique<Exact>(factors, settings.task, kFullSearch);
  if (exact->fits(most_bytes)) return exact;
  const auto [width, entries, bytes, is_complete] = exact->cost();
  if (is_complete && bytes <= static_cast<double>(most_bytes)) {
    fail(
        "exact inference needs {} of memory, and a table that is past the limit of {} entries; "
        "use the method bp",
        format_large_bytes(bytes), ops::Contraction::kLargestTerm);
  }
  if (!is_complete) {
    fail(
        "exact inference is out of reach: no order of elimination was found, "
        "and tables of {} variables and {} of memory were not enough; use the method bp",
        width + 1, format_large_bytes(bytes));
  }
  fail(
      "exact inference needs {} of memory, for tables of up to {} variables, past the limit of {}; "
      "use the method bp, or raise max memory",
      format_large_bytes(bytes), width + 1, format_bytes(most_bytes));
}

ExactCost exact_cost(const FactorGraph& graph, Task task) {
  const FloatMode mode(false);
  const Factors factors = Access::factors(graph);
  const Factors forest = as_forest(factors, modest_limit(0));
  if (!forest || is_small_forest(*forest, task))
    return Exact(forest ? forest : factors, task, kFullSearch).cost();
  ExactCost cost = cliques_of_forest(*forest);
  cost.bytes = set_up_tree(forest, task)->size() * sizeof(double);
  return cost;
}

}  // namespace plait::bp
