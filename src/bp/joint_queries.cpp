#include "bp/joint_queries.hpp"

#include "base/convert.hpp"
#include "base/element.hpp"
#include "base/shape.hpp"
#include "bp/batches.hpp"
#include "bp/factor_graph.hpp"
#include "bp/junction_tree.hpp"
#include "bp/scales.hpp"
#include "bp/simplify.hpp"
#include "bp/unaries.hpp"

namespace plait::bp {
namespace {

/// A program asks a few kinds of query again and again, and any number just once.
constexpr std::size_t kMostSparePlans = 16;
/// Planning takes microseconds for each factor, so a larger part is left to the methods for whole graphs,
/// which know a long chain when they see one.
constexpr std::size_t kMostFactorsToEliminate = 20'000;

/// A step of the search takes as long as three entries do, and a query's plan may well run just once.
constexpr Effort kSearchForOnePass = [] {
  Effort effort = kQuickSearch;
  effort.steps_per_entry = 0.1;
  return effort;
}();

Shape shape_of_joint(const FactorList& factors, std::span<const std::int32_t> targets) {
  Shape shape;
  for (const std::int32_t target : targets) shape.push_back(factors.states(target));
  return shape;
}

/// Turns the logarithms of a joint table into probabilities, in place.
Status normalize_joint(std::span<double> logs) {
  const double peak = std::ranges::max(logs);
  check_precision(peak);
  if (peak == kImpossible) {
    std::ranges::fill(logs, 0);
    return Status::contradiction;
  }
  double sum = 0;
  for (double& log : logs) sum += log = std::exp(log - peak);
  for (double& weight : logs) weight /= sum;
  return Status::exact;
}

}  // namespace

/// The factors of a part as a product over its unobserved variables, of which the targets are the first. A
/// table that the evidence does not touch is read where it lies. Each case has a row with its slices of the
/// others.
class JointQueries::Conditioning {
 public:
  Conditioning(const FactorList& factors, const Pattern& pattern, std::span<const std::int32_t> numbers,
               TableProduct& product)
      : factors_(&factors), uncertain_(pattern.uncertain) {
    constexpr std::int32_t kUnseen = -1;
    constexpr std::int32_t kObserved = -2;
    std::vector<std::int32_t> places(factors.variable_count(), kUnseen);
    for (const std::int32_t variable : pattern.observed) places[variable] = kObserved;
    const auto place_of = [&](std::int32_t variable) {
      if (places[variable] == kUnseen) {
        places[variable] = static_cast<std::int32_t>(product.extents.size());
        product.extents.push_back(factors.states(variable));
      }
      return places[variable];
    };
    std::ranges::for_each(pattern.targets, place_of);
    const auto add_table = [&](std::span<const std::int32_t> variables, std::optional<std::int64_t> offset) {
      Scope scope;
      scope.reserve(variables.size());
      for (const std::int32_t variable : variables) {
        if (factors.states(variable) > 1) scope.push_back(place_of(variable));
      }
      using Space = ops::Contraction::Space;
      product.tables.push_back({offset ? Space::tables : Space::unaries,
                                offset.value_or(static_cast<std::int64_t>(std::min(row_size_, 1e18))),
                                std::move(scope)});
      if (!offset) row_size_ += factors.table_size(variables);
    };

    product.tables.reserve(numbers.size() + uncertain_.size());
    const auto is_open = [&](std::int32_t variable) { return places[variable] != kObserved; };
    for (const std::int32_t number : numbers) {
      const Factor factor = factors.factor(number);
      if (factor.kind == FactorKind::table && std::ranges::all_of(factor.scope, is_open)) {
        add_table(factor.scope, factors.offset_of(factor));
        continue;
      }
      Slice& slice = slices_.emplace_back(factor, Scope());
      std::ranges::copy_if(factor.scope, std::back_inserter(slice.open), is_open);
      add_table(slice.open, std::nullopt);
    }
    for (const std::int32_t& variable : uncertain_) add_table({&variable, 1}, std::nullopt);
  }

  double row_size() const { return row_size_; }

  /// `states` has those of the observed variables, and is zero elsewhere. `logs` has one for every state.
  void fill(std::span<std::int32_t> states, std::span<const double> logs, double* row) const {
    for (const auto& [factor, open] : slices_) {
      tabulate(*factors_, factor, open, states, row);
      row += static_cast<std::int64_t>(factors_->table_size(open));
    }
    for (const std::int32_t variable : uncertain_)
      row = std::copy_n(&logs[factors_->first_state(variable)], factors_->states(variable), row);
  }

 private:
  struct Slice {
    Factor factor;
    Scope open;
  };

  const FactorList* factors_;
  std::vector<Slice> slices_;
  std::vector<std::int32_t> uncertain_;
  double row_size_ = 0;
};

/// It has no plan if elimination would not be quick.
struct JointQueries::Entry : graph::PlanCache::Entry {
  Pattern pattern;
  std::int64_t most_cases = 0;
  std::int64_t width = 0;
  std::optional<Conditioning> conditioning;
  bool tells_progress = false;
};

JointQueries::JointQueries(const FactorGraph& graph, const Settings& settings, Options options)
    : graph_(graph),
      settings_(settings),
      options_(std::move(options)),
      factors_(without_large_peaks(Access::factors(graph), Task::mar)),
      relevance_(*factors_),
      most_bytes_(modest_limit(options_.max_memory)),
      plans_({.max_memory = options_.max_memory, .most_spares = kMostSparePlans}) {
  settings_.factor_marginals = false;
}

std::vector<Result> JointQueries::answer(std::span<const std::int64_t> targets,
                                         std::span<const Query> queries, const Progress& progress) {
  const Pattern pattern = pattern_of(targets, queries);
  const bool may_be_exact =
      settings_.method == Method::exact || (settings_.method == Method::automatic && !settings_.iterations);
  if (!may_be_exact) return by_chain_rule(pattern, queries, progress);

  // The rest of a batch fills up its last chunk, so that a batch of any size needs one plan.
  const auto most_cases = static_cast<std::int64_t>(std::bit_ceil(std::min<std::size_t>(queries.size(), 64)));
  const auto entry = plans_.get<Entry>(
      nullptr, [&](const Entry& known) { return known.most_cases == most_cases && known.pattern == pattern; },
      [&] { return compile(pattern, most_cases); });
  if (entry->plan == nullptr) return by_chain_rule(pattern, queries, progress);
  std::vector<Result> results;
  results.reserve(queries.size());
  while (results.size() < queries.size()) run(*entry, queries, progress, results);
  return results;
}

JointQueries::Pattern JointQueries::pattern_of(std::span<const std::int64_t> targets,
                                               std::span<const Query> queries) const {
  struct Known {
    std::int32_t cases = 0;  // that observe it, if they are the first ones
    bool is_uncertain = false;
    bool is_target = false;
  };
  std::vector<Known> known(factors_->variable_count());
  Pattern pattern;
  if (targets.empty()) fail("a query needs at least one target");
  for (const std::int64_t target : targets) {
    graph_.first_state(target);
    if (std::exchange(known[target].is_target, true))
      fail("variable {} is a target twice", graph_.variable_name(target));
    pattern.targets.push_back(static_cast<std::int32_t>(target));
  }
  if (targets.size() > limits::kRank || factors_->table_size(pattern.targets) > limits::kEntriesOfFactor) {
    fail("the joint table of these {} targets is past the limit of {} axes or {} entries", targets.size(),
         limits::kRank, limits::kEntriesOfFactor);
  }

  std::vector<std::int32_t> named = relevance_.fixed_variables();
  const auto note = [&](std::int64_t variable, bool is_uncertain) {
    if (known[variable].cases == 0 && !known[variable].is_uncertain)
      named.push_back(static_cast<std::int32_t>(variable));
    known[variable].is_uncertain |= is_uncertain;
  };
  for (std::int32_t index = 0; index < std::ssize(queries); ++index) {
    in_case(queries, index, [&] {
      const Query& query = queries[index];
      for (const Observation& observation : query.evidence) {
        check_observation(graph_, observation);
        note(observation.variable, known[observation.variable].cases != index);
        ++known[observation.variable].cases;
      }
      for (const Likelihood& likelihood : query.likelihoods) {
        graph_.first_state(likelihood.variable);
        note(likelihood.variable, true);
      }
      for (std::int32_t variable = 0; query.unaries && variable < factors_->variable_count(); ++variable)
        note(variable, true);
    });
  }
  std::ranges::sort(named);
  named.erase(std::unique(named.begin(), named.end()), named.end());
  for (const std::int32_t variable : named) {
    const auto [cases, is_uncertain, is_target] = known[variable];
    const bool is_observed = !is_uncertain && !is_target && (cases == 0 || cases == std::ssize(queries));
    (is_observed ? pattern.observed : pattern.uncertain).push_back(variable);
  }
  return pattern;
}

std::shared_ptr<JointQueries::Entry> JointQueries::compile(const Pattern& pattern, std::int64_t most_cases) {
  const auto entry = std::make_shared<Entry>();
  entry->pattern = pattern;
  entry->most_cases = most_cases;
  const std::vector<std::int32_t> part =
      relevance_.find(pattern.targets, pattern.observed, pattern.uncertain);
  if (part.size() + pattern.uncertain.size() > kMostFactorsToEliminate) return entry;

  TableProduct product;
  const double row_size = entry->conditioning.emplace(*factors_, pattern, part, product).row_size();
  if (row_size > kQuickWork) return entry;
  Elimination elimination =
      product.find_order(kSearchForOnePass, static_cast<std::int32_t>(pattern.targets.size()));
  if (!elimination.is_complete || elimination.entries > kQuickWork ||
      elimination.largest_kept > ops::Contraction::kLargestTerm)
    return entry;
  JunctionTree tree(std::move(product), std::move(elimination.order), false);
  const std::int64_t joint = tree.remainder().offset;
  const double size = row_size + static_cast<double>(tree.contractions()->work_size);
  if (size * sizeof(double) > static_cast<double>(most_bytes_)) return entry;

  // Progress is not worth a stream for work that takes under a millisecond.
  constexpr double kLeastEntriesToTell = 1e5;
  entry->width = std::min(most_cases, batch_width(size, options_.max_memory));
  entry->tells_progress =
      elimination.entries * static_cast<double>(entry->width) > kLeastEntriesToTell || most_cases > 1;
  Graph graph;
  Program program;
  Script script(graph, program);
  const Value tables = script.input("tables", DType::float64, values_of(factors_).shape());
  const Value rows = script.input(
      "rows", DType::float64, {entry->width, std::max<std::int64_t>(1, static_cast<std::int64_t>(row_size))});
  const Value work =
      contract(tree.contractions(), ops::Semiring::sum, tables, rows, entry->tells_progress ? kProgress : "");
  graph.output("joint", work.slice(1, joint,
                                   joint + static_cast<std::int64_t>(factors_->table_size(pattern.targets))));
  entry->plan = plans_.compile(graph, program, options_);
  return entry;
}

/// Answers the next of the queries that have no result yet.
void JointQueries::run(Entry& entry, std::span<const Query> queries, const Progress& progress,
                       std::vector<Result>& results) {
  const Conditioning& conditioning = entry.conditioning.value();
  const auto first = std::ssize(results);
  const std::int64_t count = std::min(entry.width, std::ssize(queries) - first);
  const auto row_size = std::max<std::int64_t>(1, static_cast<std::int64_t>(conditioning.row_size()));
  const Array rows = Array::zeros(DType::float64, {entry.width, row_size});
  std::vector<std::int32_t> states(factors_->variable_count());
  for (const std::int32_t variable : entry.pattern.observed)
    states[variable] = relevance_.fixed_states()[variable];
  for (std::int64_t index = 0; index < count; ++index) {
    for (const auto [variable, state] : queries[first + index].evidence)
      states[variable] = static_cast<std::int32_t>(state);
    for (const std::int32_t variable : entry.pattern.uncertain) states[variable] = 0;
    const Array logs = entry.pattern.uncertain.empty()
                           ? rows
                           : read_unaries(graph_, queries, first + index, 1, DType::float64).rows;
    conditioning.fill(states, logs.values<double>(), &rows.mutable_values<double>()[index * row_size]);
  }

  const Array joints = plans_.with_engine(entry, [&](Engine& engine) {
    if (entry.tells_progress) connect_progress(engine, progress);
    return engine.evaluate({{"tables", values_of(factors_)}, {"rows", rows}}).at("joint");
  });
  const Shape shape = shape_of_joint(*factors_, entry.pattern.targets);
  for (std::int64_t index = 0; index < count; ++index) {
    const Array joint = row_of(joints, index, shape);
    const Status status = normalize_joint(joint.mutable_values<double>());
    results.push_back(
        {.status = status,
         .marginals = settings_.dtype == DType::float64 ? joint : converted(joint, settings_.dtype)});
  }
}

/// P(a, b) = P(a) P(b | a), by any method that gives marginals.
std::vector<Result> JointQueries::by_chain_rule(const Pattern& pattern, std::span<const Query> queries,
                                                const Progress& progress) const {
  const std::vector<std::int32_t> numbers =
      relevance_.find(pattern.targets, pattern.observed, pattern.uncertain);
  FactorGraph part = Access::with_factors(graph_, select_factors(*factors_, numbers));
  if (queries.size() == 1) part.observe(queries[0].evidence);
  const Solver solver(part, settings_, options_);

  std::vector<Result> results;
  for (std::int64_t index = 0; index < std::ssize(queries); ++index) {
    Result& result = results.emplace_back();
    Query query = queries[index];
    query.warm = false;
    const Shape shape = shape_of_joint(*factors_, pattern.targets);
    std::vector<double> joint(element_count(shape));
    // This fills `entries`, the part of the table where the first `given` targets have the states in `query`.
    const auto expand = [&](const auto& again, std::size_t given, double weight,
                            std::span<double> entries) -> void {
      if (given == pattern.targets.size()) {
        entries[0] = weight;
        return;
      }
      Result found;
      in_case(queries, index, [&] { found = solver.run(query, progress); });
      // An approximation may give some weight to a state that turns out to be impossible.
      if (given == 0 || found.status != Status::contradiction)
        result.status = std::max(result.status, found.status);
      result.iterations = std::max(result.iterations, found.iterations);
      const std::int32_t target = pattern.targets[given];
      const std::size_t size = entries.size() / shape[given];
      for (std::int64_t state = 0; state < shape[given]; ++state) {
        const Array& marginals = found.marginals.value();
        const auto share =
            load_as<double>(marginals.dtype(), marginals.data(), factors_->first_state(target) + state);
        query.evidence.push_back({target, state});
        if (share > 0) again(again, given + 1, weight * share, entries.subspan(state * size, size));
        query.evidence.pop_back();
      }
    };
    expand(expand, 0, 1, joint);
    const double sum = std::reduce(joint.begin(), joint.end());
    for (double& weight : joint) weight = sum > 0 ? weight / sum : 0;
    if (sum == 0) result.status = Status::contradiction;
    result.marginals = converted(Array::from(shape, joint), settings_.dtype);
  }
  return results;
}

}  // namespace plait::bp
