#include <atomic>
#include <mutex>
#include <numbers>

#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/mutex.hpp"
#include "bp/batches.hpp"
#include "bp/border.hpp"
#include "bp/brute_force.hpp"
#include "bp/factor_graph.hpp"
#include "bp/joint_queries.hpp"
#include "bp/unaries.hpp"
#include "graph/front_end.hpp"
#include "graph/plan_cache.hpp"

namespace plait::bp {
namespace {

/// For warm starts, each case of a batch keeps its messages, up to this many numbers. Later cases share.
constexpr double kMostNumbersKept = 1 << 24;

}  // namespace

class Solver::Impl {
 public:
  Impl(const FactorGraph& graph, const Settings& settings, Options options,
       std::shared_ptr<const Border> border = nullptr)
      : graph_(graph),
        shape_(graph.shape()),
        settings_(settings),
        options_(std::move(options)),
        border_(std::move(border)),
        exchanges_(border_ ? std::make_unique<graph::Exchanges>(border_->ranks) : nullptr) {
    const FloatMode mode(false);
    check_settings(settings);
    graph::check_options(options_);
    compile(prepare_factors(graph, settings));
  }

  Method method() const { return method_; }

  void update(const FactorGraph& graph) {
    const FloatMode mode(false);
    const std::scoped_lock lock(mutex_);
    if (!Access::factors(graph)->has_structure_of(*Access::factors(graph_)))
      fail("the graph has other variables or scopes than the Solver's, so it needs a Solver of its own");
    const Factors factors = prepare_factors(graph, settings_);
    if (std::optional<Array> tables =
            compiled_.inference ? compiled_.inference->tables_of(factors) : std::nullopt) {
      compiled_.tables = std::move(tables);
    } else {
      compile(factors);
    }
    graph_ = graph;
    queries_.reset();
  }

  std::vector<Result> query(std::span<const std::int64_t> targets, std::span<const Query> queries,
                            const Progress& progress) {
    const FloatMode mode(false);
    const std::scoped_lock lock(mutex_);
    if (settings_.task != Task::mar) fail("a query gives marginals, so it needs a Solver whose task is mar");
    if (!queries_) queries_ = std::make_unique<JointQueries>(graph_, settings_, options_);
    return queries_->answer(targets, queries, progress);
  }

  std::vector<Result> run(std::span<const Query> queries, const Progress& progress) {
    const FloatMode mode(false);
    const std::scoped_lock lock(mutex_);
    std::vector<Result> results;
    results.reserve(queries.size());
    const auto count = std::ssize(queries);
    if (compiled_.brute_force) {
      for (std::int64_t index = 0; index < count; ++index) {
        const Unaries unaries = read_unaries(graph_, queries, index, 1, DType::float64);
        Result& result =
            results.emplace_back(compiled_.brute_force->run(unaries.rows.values<double>(), progress));
        unaries.restore_offset(0, result);
        if (result.marginals) result.marginals = result.marginals->reshape(shape_);
      }
      return results;
    }
    const std::int64_t wide = batch_width(compiled_.size, options_.max_memory);
    for (const std::int64_t width : {wide, std::int64_t{1}}) {
      for (std::int64_t chunk = 0; std::ssize(results) + width <= count; ++chunk) {
        const std::shared_ptr<graph::PlanCache::Entry> entry = plan_for(compiled_, width, chunk);
        const bool tells_progress = !entry->plan->streams.empty();
        compiled_.plans->with_engine(*entry, [&](Engine& engine) {
          if (tells_progress) connect_progress(engine, progress);
          run_some(engine, queries, width, results);
        });
        if (!tells_progress && progress) progress(0, 0);
      }
    }
    return results;
  }

 private:
  /// All that depends on the factors.
  struct Compiled {
    std::optional<BruteForce> brute_force;
    std::unique_ptr<Inference> inference;
    double size = 0;  // the numbers of one case
    std::optional<Array> tables;
    std::unique_ptr<graph::PlanCache> plans;
  };

  std::int64_t state_count() const { return Access::factors(graph_)->state_count(); }

  /// Changes nothing if it fails.
  void compile(const Factors& factors) {
    Compiled fresh;
    if (settings_.method == Method::brute) {
      fresh.brute_force.emplace(factors, settings_);
    } else {
      fresh.inference =
          border_ ? set_up_propagation(factors, settings_, border_) : set_up(factors, settings_, options_);
      fresh.size = std::max(fresh.inference->size(), static_cast<double>(state_count()));
      fresh.tables = fresh.inference->tables_of(factors);
      fresh.plans = std::make_unique<graph::PlanCache>(
          graph::PlanCache::Policy{.max_memory = options_.max_memory, .keeps_state = true});
      plan_for(fresh, 1, 0);
    }
    method_ = fresh.inference ? fresh.inference->method() : Method::brute;
    compiled_ = std::move(fresh);
  }

  /// A batch runs in chunks of `width` cases. The chunks share a plan, and each keeps its own messages.
  std::shared_ptr<graph::PlanCache::Entry> plan_for(const Compiled& compiled, std::int64_t width,
                                                    std::int64_t chunk) {
    const auto first = compiled.plans->get(std::pair(width, std::int64_t{0}), [&] {
      Graph graph;
      Program program;
      Script script(graph, program);
      Cases cases{script.input("unaries", settings_.dtype, {width, state_count()}),
                  script.input("warm", DType::boolean, {width}), kProgress, exchanges_.get()};
      if (const auto& tables = compiled.tables)
        cases.tables.emplace(script.input("tables", tables->dtype(), tables->shape()));
      for (const auto& [name, tensor] : compiled.inference->append(script, cases)) graph.output(name, tensor);
      return compiled.plans->compile(graph, program, options_);
    });
    const std::int64_t kept = compiled.inference->method() != Method::exact
                                  ? cases_within(kMostNumbersKept, compiled.size, options_.max_memory) / width
                                  : 1;
    chunk %= std::max<std::int64_t>(1, kept);
    return compiled.plans->get(std::pair(width, chunk), [&] { return first->plan; });
  }

  /// Runs the next `width` of the queries that have no result yet.
  void run_some(Engine& engine, std::span<const Query> queries, std::int64_t width,
                std::vector<Result>& results) const {
    const auto first = std::ssize(results);
    const Array warm = Array::uninitialized(DType::boolean, {width});
    std::ranges::transform(queries.subspan(first, width), warm.mutable_values<bool>().begin(), &Query::warm);
    Unaries unaries = read_unaries(graph_, queries, first, width, settings_.dtype);
    if (border_) border_->ranks->all_reduce(unaries.offsets, Combine::sum);
    NamedArrays inputs = {{"unaries", unaries.rows}, {"warm", warm}};
    if (compiled_.tables) inputs.emplace("tables", *compiled_.tables);
    NamedArrays outputs;
    const auto evaluate = [&] { outputs = engine.evaluate(inputs); };
    if (exchanges_) {
      exchanges_->serve(engine, evaluate);
    } else {
      evaluate();
    }
    for (std::int64_t index = 0; index < width; ++index) {
      Result& result = results.emplace_back();
      read_figures(outputs, index, result);
      if (settings_.task == Task::mar) {
        result.marginals = row_of(outputs.at("marginals"), index, shape_);
        if (settings_.factor_marginals) {
          const Array& all = outputs.at("factor_marginals");
          result.factor_marginals = row_of(all, index, {all.shape()[1]});
        }
      } else if (settings_.task == Task::map) {
        result.assignment = row_of(outputs.at("assignment"), index, {graph_.variable_count()});
      }
      unaries.restore_offset(index, result);
    }
  }

  /// Fills in all of one case's Result but its arrays.
  void read_figures(const NamedArrays& outputs, std::int64_t index, Result& result) const {
    const auto number = [&](const char* name) { return outputs.at(name).values<double>()[index]; };
    if (method() != Method::exact) {
      result.status = static_cast<Status>(outputs.at("status").values<std::int32_t>()[index]);
      result.iterations = outputs.at("iterations").values<std::int64_t>()[index];
      if (settings_.task == Task::pr) result.log10_z = number("log10_z");
      if (settings_.task == Task::map) {
        result.log10_score = number("log10_score");
        result.log10_bound = number("log10_bound");
      }
      return;
    }
    const double log = number(kExactLog);
    const double log10 = std::isfinite(log) ? log * std::numbers::log10e : kImpossible;
    result.status = std::isfinite(log) ? Status::exact : Status::contradiction;
    if (settings_.task == Task::mar) check_precision(log);
    if (settings_.task == Task::pr) result.log10_z = log10;
    if (settings_.task == Task::map) result.log10_score = result.log10_bound = log10;
  }

  FactorGraph graph_;
  Shape shape_;
  Settings settings_;
  Options options_;
  std::shared_ptr<const Border> border_;
  std::unique_ptr<graph::Exchanges> exchanges_;
  Compiled compiled_;
  std::atomic<Method> method_ = Method::automatic;
  std::unique_ptr<JointQueries> queries_;
  Mutex mutex_;
};

Solver::Solver(const FactorGraph& graph, const Settings& settings, const Options& options)
    : impl_(std::make_shared<Impl>(graph, settings, options)) {}

Solver Access::solver(const FactorGraph& graph, std::shared_ptr<const Border> border,
                      const Settings& settings, const Options& options) {
  return Solver(std::make_shared<Solver::Impl>(graph, settings, options, std::move(border)));
}

Method Solver::method() const { return impl_->method(); }

Result Solver::run(const Query& query, const Progress& progress) const {
  return impl_->run({&query, 1}, progress).front();
}

std::vector<Result> Solver::run_batch(const std::vector<Query>& queries, const Progress& progress) const {
  return impl_->run(queries, progress);
}

Result Solver::query(const std::vector<std::int64_t>& targets, const Query& query,
                     const Progress& progress) const {
  return impl_->query(targets, {&query, 1}, progress).front();
}

std::vector<Result> Solver::query_batch(const std::vector<std::int64_t>& targets,
                                        const std::vector<Query>& queries, const Progress& progress) const {
  return impl_->query(targets, queries, progress);
}

void Solver::update(const FactorGraph& graph) { impl_->update(graph); }

}  // namespace plait::bp
