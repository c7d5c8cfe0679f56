// Exact inference: its cost, and its graph program.
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/machine.hpp"
#include "base/memory.hpp"
#include "bp/factor_graph.hpp"
#include "bp/junction_tree.hpp"
#include "bp/simplify.hpp"
#include "graph/front_end.hpp"

namespace plait::bp {
namespace {

/// The cost of the search and of planning the contractions on the host, for each variable and each edge.
constexpr double kWorkPerEdge = 900;
constexpr double kBytesPerEdge = 900;
/// Up to this work a forest with larger factors than pairs gets a junction tree.
constexpr double kMostWorkOnForest = 7e7;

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
  Exact(const Factors& factors, const Settings& settings, const Effort& effort)
      : given_(factors),
        factors_(shorten_factors(factors)),
        visible_(factors->variable_count()),
        task_(settings.task),
        domains_(find_domains(*factors_)) {
    TableProduct product = gather_tables();
    Elimination elimination = product.find_order(effort);
    cost_ = {elimination.width, elimination.entries, elimination.kept_entries * sizeof(double),
             elimination.is_complete};
    if (!elimination.is_complete || elimination.largest_kept > ops::Contraction::kLargestTerm) return;

    std::vector<Scope> wanted;
    for (std::int32_t variable = 0; task_ == Task::mar && variable < visible_; ++variable)
      wanted.push_back({variable});
    if (settings.factor_marginals) {
      factors_->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
        wanted.push_back(product.open_scope(factor.scope));
      });
    }
    JunctionTree tree(std::move(product), std::move(elimination.order), task_ != Task::pr);
    total_ = tree.remainder().offset;
    if (task_ == Task::mar) {
      const std::int64_t impossible = tree.copy(kImpossibleTable).offset;
      locate_marginals(tree.marginals(wanted), impossible, settings.factor_marginals);
    }
    contractions_ = tree.contractions();
    // Beside the tree's own memory, this counts the tables on the host, and for each state a unary, an answer
    // and their positions.
    const std::int64_t answers =
        factors_->state_count() + (factor_marginals_ ? std::ssize(*factor_marginals_) : 0);
    cost_.bytes =
        static_cast<double>(contractions_->work_size + 2 * tables_size_ + 6 * answers) * sizeof(double) +
        kBytesPerEdge * size_of_graph(*factors_);
  }

  double work() const { return work_of(*factors_, task_, cost_.entries); }
  const ExactCost& cost() const { return cost_; }
  bool fits(std::size_t bytes) const { return contractions_ && cost_.bytes <= static_cast<double>(bytes); }

  Method method() const override { return Method::exact; }
  double size() const override { return cost_.entries; }

  std::optional<Array> tables_of(const Factors& given) const override {
    const Factors factors = given == given_ ? factors_ : shorten_factors(given);
    if (factors != factors_ && !(factors->has_layout_of(*factors_) && are_domains_wide_enough(*factors)))
      return std::nullopt;
    Array tables = Array::uninitialized(DType::float64, {1, tables_size_});
    double* next = tables.mutable_values<double>().data();
    *next++ = kImpossible;
    for (const std::int32_t number : tabulated_)
      for_each_entry(*factors, factors->factor(number), domains_,
                     [&](double log, const auto& /*ranks*/) { *next++ = log; });
    return tables;
  }

  NamedTensors append(Script& script, const Cases& cases) const override {
    const graph::Label label(script.graph(), "exact inference");
    const Value& tables = cases.tables.value();
    Value unaries = as_type(cases.unaries, DType::float64);
    if (std::ssize(unaries_) < unaries.dim(1)) unaries = gather(unaries, indices_of(script, unaries_), 1);
    const Value work = contract(contractions_, semiring_of(task_), tables, unaries, cases.progress);

    const Value total = work.slice(1, total_, total_ + 1);
    const Value is_possible = is_finite(total);
    const auto probabilities = [&](const std::vector<std::int64_t>& positions) {
      const Value weights = exp(gather(work, indices_of(script, positions), 1));
      return as_type(where(is_possible, weights, 0), cases.unaries.dtype());
    };
    NamedTensors results = {{kExactLog, total.flatten()}};
    if (task_ == Task::mar) {
      results["marginals"] = probabilities(marginals_);
      if (factor_marginals_) results["factor_marginals"] = probabilities(*factor_marginals_);
    } else if (task_ == Task::map) {
      const Value ranks =
          apply<ops::TraceBack>({tables, unaries, work}, contractions_->list, contractions_)[0];
      results["assignment"] = where(is_possible, states_at(ranks.slice(1, 0, visible_)), 0);
    }
    return results;
  }

 private:
  using Space = ops::Contraction::Space;
  static inline const Table kImpossibleTable{Space::tables, 0, {}};

  /// Lays out the unaries and the tables, which hold only the states that the domains allow.
  TableProduct gather_tables() {
    TableProduct product;
    for (const std::vector<std::int32_t>& domain : domains_.states)
      product.extents.push_back(static_cast<std::int32_t>(domain.size()));
    if (!domains_.are_possible) product.tables.push_back(kImpossibleTable);
    for (std::int32_t variable = 0; variable < visible_; ++variable) {
      product.tables.push_back({Space::unaries, std::ssize(unaries_), {variable}});
      for (const std::int32_t state : domains_.states[variable])
        unaries_.push_back(factors_->first_state(variable) + state);
    }
    // Factors that share their values share a table, unless the domains have cut it down.
    std::map<std::tuple<const double*, FactorKind, std::int64_t>, std::int64_t> shared;
    factors_->for_each_factor([&](std::int32_t number, const Factor& factor) {
      std::int64_t size = 1;
      for (const std::int32_t variable : factor.scope) size *= product.extents[variable];
      std::int64_t offset = tables_size_;
      if (factor.is_shared && static_cast<double>(size) == factors_->table_size(factor.scope))
        offset = shared.try_emplace({factor.values, factor.kind, size}, offset).first->second;
      if (offset == tables_size_) {
        tabulated_.push_back(number);
        tables_size_ += size;
      }
      product.tables.push_back({Space::tables, offset, product.open_scope(factor.scope)});
    });
    return product;
  }

  /// `firsts` says where the marginals of each variable begin, and then those of each factor.
  void locate_marginals(const std::vector<std::int64_t>& firsts, std::int64_t impossible, bool has_factors) {
    marginals_.assign(factors_->first_state(visible_), impossible);
    for (std::int32_t variable = 0; variable < visible_; ++variable) {
      for (std::int64_t next = firsts[variable]; const std::int32_t state : domains_.states[variable])
        marginals_[factors_->first_state(variable) + state] = next++;
    }
    if (!has_factors) return;
    std::vector<std::int64_t>& positions = factor_marginals_.emplace(factors_->values().size(), impossible);
    factors_->for_each_factor([&](std::int32_t number, const Factor& factor) {
      std::int64_t next = firsts[visible_ + number];
      for_each_entry(
          *factors_, factor, domains_, [&](double /*log*/, const std::vector<std::int32_t>& ranks) {
            std::int64_t entry = 0;
            for (std::size_t slot = 0; const std::int32_t variable : factor.scope)
              entry = entry * factors_->states(variable) + domains_.states[variable][ranks[slot++]];
            positions[factors_->offset_of(factor) + entry] = next++;
          });
    });
  }

  bool are_domains_wide_enough(const FactorList& factors) const {
    if (!domains_.are_possible) return false;
    if (std::ssize(unaries_) == factors.state_count()) return true;
    return std::ranges::equal(
        domains_.states, find_domains(factors).states,
        [](const auto& old, const auto& now) { return std::ranges::includes(old, now); });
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

  Factors given_;
  Factors factors_;
  std::int32_t visible_;  // the variables that `shorten_factors` has not made
  Task task_;
  Domains domains_;
  ExactCost cost_;
  std::shared_ptr<const Contractions> contractions_;

  // The tables hold one entry for a weight of zero, and then these factors.
  std::vector<std::int32_t> tabulated_;
  std::int64_t tables_size_ = 1;
  // For each of the unaries that the contractions read, its position among every state of every variable.
  std::vector<std::int64_t> unaries_;
  // These are positions in the workspace.
  std::int64_t total_ = 0;
  std::vector<std::int64_t> marginals_;
  std::optional<std::vector<std::int64_t>> factor_marginals_;
};

/// Inference on what `as_forest` makes of the factors.
class Merged final : public Inference {
 public:
  Merged(Factors given, Factors forest, std::unique_ptr<Inference> inner, std::size_t max_memory)
      : given_(std::move(given)),
        forest_(std::move(forest)),
        inner_(std::move(inner)),
        max_memory_(max_memory) {}

  Method method() const override { return Method::exact; }
  double size() const override { return inner_->size(); }
  NamedTensors append(Script& script, const Cases& cases) const override {
    return inner_->append(script, cases);
  }
  std::optional<Array> tables_of(const Factors& factors) const override {
    const Factors forest = factors == given_ ? forest_ : as_forest(factors, modest_limit(max_memory_));
    return forest ? inner_->tables_of(forest) : std::nullopt;
  }

 private:
  Factors given_;
  Factors forest_;
  std::unique_ptr<Inference> inner_;
  std::size_t max_memory_;
};

/// Returns null if the graph has a cycle.
std::unique_ptr<Inference> set_up_on_forest(const Factors& factors, const Settings& settings,
                                            std::size_t max_memory) {
  const auto as_loop = [&](const Factors& list) {
    return settings.factor_marginals ? nullptr : set_up_forward_backward(list, settings.task);
  };
  if (auto loop = as_loop(factors)) return loop;
  const Factors forest = as_forest(factors, modest_limit(max_memory));
  if (!forest || (forest != factors && settings.factor_marginals)) return nullptr;

  std::unique_ptr<Inference> inference = forest != factors ? as_loop(forest) : nullptr;
  if (!inference && is_small_forest(*forest, settings.task)) {
    auto exact = std::make_unique<Exact>(forest, settings, kQuickSearch);
    if (exact->fits(memory_limit(max_memory))) inference = std::move(exact);
  }
  if (!inference) inference = set_up_tree(forest, settings);
  return forest != factors ? std::make_unique<Merged>(factors, forest, std::move(inference), max_memory)
                           : std::move(inference);
}

std::unique_ptr<Inference> set_up_if_quick(const Factors& factors, const Settings& settings,
                                           std::size_t most_bytes) {
  const double set_up_bytes = kBytesPerEdge * size_of_graph(*factors);
  if (work_of(*factors, settings.task, 0) > kQuickWork || set_up_bytes > static_cast<double>(most_bytes))
    return nullptr;
  auto exact = std::make_unique<Exact>(factors, settings, kQuickSearch);
  return exact->fits(most_bytes) && exact->work() <= kQuickWork ? std::move(exact) : nullptr;
}

}  // namespace

std::unique_ptr<Inference> set_up_exact(const Factors& factors, const Settings& settings,
                                        std::size_t max_memory) {
  const std::size_t most_bytes = memory_limit(max_memory);
  if (std::unique_ptr<Inference> forest = set_up_on_forest(factors, settings, max_memory)) {
    if (const double bytes = forest->size() * sizeof(double); bytes > static_cast<double>(most_bytes)) {
      fail("exact inference needs {} of memory, past the limit of {}; raise max memory",
           format_large_bytes(bytes), format_bytes(most_bytes));
    }
    return forest;
  }
  if (settings.method == Method::automatic)
    return set_up_if_quick(factors, settings, modest_limit(max_memory));
  auto exact = std::make_unique<Exact>(factors, settings, kFullSearch);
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
    return Exact(forest ? forest : factors, {.task = task}, kFullSearch).cost();
  ExactCost cost = cliques_of_forest(*forest);
  cost.bytes = set_up_on_forest(forest, {.task = task}, 0)->size() * sizeof(double);
  return cost;
}

}  // namespace plait::bp
