#include <mutex>
#include <numbers>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/float_mode.hpp"
#include "base/mutex.hpp"
#include "bp/border.hpp"
#include "bp/brute_force.hpp"
#include "bp/factor_graph.hpp"
#include "bp/scales.hpp"
#include "graph/front_end.hpp"
#include "graph/plan_cache.hpp"
#include "ops/message_graph.hpp"

namespace plait::bp {
namespace {

/// The cases of a batch run side by side, as many as fit in the L2 cache together.
constexpr double kNumbersSideBySide = 1 << 17;
constexpr double kMostSideBySide = 64;
/// For warm starts, each case of a batch keeps its messages, up to this many numbers. Later cases share.
constexpr double kMostNumbersKept = 1 << 24;
/// This is a rough figure, which includes the copies that a program makes of each number.
constexpr double kBytesPerNumber = 64;

constexpr const char* kProgress = "progress";

/// One row of an Engine's output, which it keeps alive.
Array row_of(const Array& rows, std::int64_t index, const Shape& shape) {
  auto* first = static_cast<std::byte*>(rows.mutable_data()) + rows.size_bytes() / rows.shape()[0] * index;
  return Array::borrow(rows.dtype(), shape, first, rows.owner());
}

/// The unaries of some cases, with their evidence added.
struct Unaries {
  Array rows;
  /// The constant that has been subtracted from each case's logarithms.
  std::vector<double> offsets;

  void restore_offset(std::int64_t index, Result& result) const {
    for (std::optional<double>* log10 : {&result.log10_score, &result.log10_bound, &result.log10_z}) {
      if (log10->value_or(kImpossible) > kImpossible) **log10 += offsets[index] * std::numbers::log10e;
    }
  }
};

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
        exchanges_(border_ ? std::make_unique<graph::Exchanges>(border_->ranks) : nullptr),
        plans_({.max_memory = options_.max_memory, .keeps_state = true}) {
    const FloatMode mode(false);
    check_settings(settings);
    graph::check_options(options_);
    const Factors factors = without_large_peaks(Access::factors(graph), settings.task);
    if (settings.method == Method::brute) {
      brute_force_.emplace(factors, settings);
    } else {
      inference_ =
          border_ ? set_up_propagation(factors, settings, border_) : set_up(factors, settings, options_);
      plan_for(1, 0);
    }
  }

  Method method() const { return inference_ ? inference_->method() : Method::brute; }

  std::vector<Result> run(std::span<const Query> queries, const Progress& progress) {
    const FloatMode mode(false);
    const std::scoped_lock lock(mutex_);
    std::vector<Result> results;
    results.reserve(queries.size());
    const auto count = std::ssize(queries);
    if (!inference_) {
      for (std::int64_t index = 0; index < count; ++index) {
        const Unaries unaries = unaries_of(queries, index, 1, DType::float64);
        Result& result = results.emplace_back(brute_force_->run(unaries.rows.values<double>(), progress));
        unaries.restore_offset(0, result);
        if (result.marginals) result.marginals = result.marginals->reshape(shape_);
      }
      return results;
    }
    const auto wide =
        static_cast<std::int64_t>(std::clamp(cases_within(kNumbersSideBySide), 1.0, kMostSideBySide));
    for (const std::int64_t width : {wide, std::int64_t{1}}) {
      for (std::int64_t chunk = 0; std::ssize(results) + width <= count; ++chunk) {
        plans_.with_engine(*plan_for(width, chunk),
                           [&](Engine& engine) { run_some(engine, queries, width, progress, results); });
      }
    }
    return results;
  }

 private:
  std::int64_t state_count() const { return Access::factors(graph_)->state_count(); }

  /// How many cases fit in these numbers, and in the memory that is allowed.
  double cases_within(double numbers) const {
    if (options_.max_memory > 0)
      numbers = std::min(numbers, static_cast<double>(options_.max_memory) / kBytesPerNumber);
    return numbers / std::max({inference_->size(), static_cast<double>(state_count()), 1.0});
  }

  /// A batch runs in chunks of `width` cases. The chunks share a plan, and each keeps its own messages.
  std::shared_ptr<graph::PlanCache::Entry> plan_for(std::int64_t width, std::int64_t chunk) {
    const auto first = plans_.get(std::pair(width, std::int64_t{0}), [&] {
      Graph graph;
      Program program;
      Script script(graph, program);
      const Cases cases{script.input("unaries", settings_.dtype, {width, state_count()}),
                        script.input("warm", DType::boolean, {width}), kProgress, exchanges_.get()};
      for (const auto& [name, tensor] : inference_->append(script, cases)) graph.output(name, tensor);
      return plans_.compile(graph, program, options_);
    });
    const double kept =
        method() != Method::exact ? cases_within(kMostNumbersKept) / static_cast<double>(width) : 1;
    chunk %= std::max<std::int64_t>(1, static_cast<std::int64_t>(kept));
    return plans_.get(std::pair(width, chunk), [&] { return first->plan; });
  }

  /// Runs the next `width` of the queries that have no result yet.
  void run_some(Engine& engine, std::span<const Query> queries, std::int64_t width, const Progress& progress,
                std::vector<Result>& results) const {
    const auto first = std::ssize(results);
    const Array warm = Array::uninitialized(DType::boolean, {width});
    std::ranges::transform(queries.subspan(first, width), warm.mutable_values<bool>().begin(), &Query::warm);
    engine.connect(kProgress, [&progress](const Array& figures) {
      if (progress)
        progress(static_cast<std::int64_t>(figures.values<double>()[0]), figures.values<double>()[1]);
    });
    Unaries unaries = unaries_of(queries, first, width, settings_.dtype);
    if (border_) border_->ranks->all_reduce(unaries.offsets, Combine::sum);
    NamedArrays outputs;
    const auto evaluate = [&] { outputs = engine.evaluate({{"unaries", unaries.rows}, {"warm", warm}}); };
    if (exchanges_) {
      exchanges_->serve(engine, evaluate);
    } else {
      evaluate();
    }
    for (std::int64_t index = 0; index < width; ++index) {
      Result& result = results.emplace_back();
      result.status = static_cast<Status>(outputs.at("status").values<std::int32_t>()[index]);
      result.iterations = outputs.at("iterations").values<std::int64_t>()[index];
      if (settings_.task == Task::mar) {
        if (method() == Method::exact) check_precision(outputs.at(kExactLogZ).values<double>()[index]);
        result.marginals = row_of(outputs.at("marginals"), index, shape_);
      } else if (settings_.task == Task::map) {
        result.assignment = row_of(outputs.at("assignment"), index, {graph_.variable_count()});
        result.log10_score = outputs.at("log10_score").values<double>()[index];
        result.log10_bound = outputs.at("log10_bound").values<double>()[index];
      } else {
        result.log10_z = outputs.at("log10_z").values<double>()[index];
      }
      unaries.restore_offset(index, result);
    }
  }

  Unaries unaries_of(std::span<const Query> queries, std::int64_t first, std::int64_t count,
                     DType dtype) const {
    const std::int64_t size = state_count();
    Unaries unaries{Array::zeros(dtype, {count, size}), std::vector<double>(count)};
    std::vector<double> logs;
    for (std::int64_t index = 0; index < count; ++index) {
      const Query& query = queries[first + index];
      if (!query.unaries && query.evidence.empty() && query.likelihoods.empty()) continue;
      if (queries.size() == 1) {
        read_logs(query, logs);
      } else {
        with_context([&] { return fmt::format("case {}", first + index); }, [&] { read_logs(query, logs); });
      }
      unaries.offsets[index] = take_out_peaks(logs);
      const auto fill = [&]<class T>(std::span<T> rows) {
        std::ranges::transform(logs, rows.begin() + index * size,
                               [](double log) { return static_cast<T>(ops::saturate(log, dtype_of<T>())); });
      };
      if (dtype == DType::float32) {
        fill(unaries.rows.mutable_values<float>());
      } else {
        fill(unaries.rows.mutable_values<double>());
      }
    }
    return unaries;
  }

  /// Fills `logs` with the query's unaries, and adds its evidence to them.
  void read_logs(const Query& query, std::vector<double>& logs) const {
    logs.assign(state_count(), 0);
    if (const std::optional<Array>& given = query.unaries) {
      if (given->shape() != shape_) fail("unaries must have the shape {}, not {}", shape_, given->shape());
      visit_dtype(given->dtype(), [&]<class From>() {
        for (std::int64_t i = 0; i < std::ssize(logs); ++i) {
          logs[i] = convert<double>(load<From>(given->data(), i));
          if (!(logs[i] < -kImpossible))
            fail("unaries must be logarithms that are finite or -inf, but element {} is {}", i, logs[i]);
        }
      });
    }
    for (const Likelihood& likelihood : query.likelihoods) add_likelihood(likelihood, logs);
    for (const Observation& observation : query.evidence) {
      check_observation(graph_, observation);
      const std::span<double> own = std::span(logs).subspan(graph_.first_state(observation.variable),
                                                            graph_.state_count(observation.variable));
      const double kept = own[observation.state];
      std::ranges::fill(own, kImpossible);
      own[observation.state] = kept;
    }
  }

  void add_likelihood(const Likelihood& likelihood, std::span<double> logs) const {
    const auto& [variable, weights] = likelihood;
    const std::int64_t states = graph_.state_count(variable);
    const auto is_valid = [](double weight) { return weight >= 0 && std::isfinite(weight); };
    if (std::ssize(weights) != states || !std::ranges::all_of(weights, is_valid)) {
      fail("the evidence on variable {} must be {} likelihoods that are finite and zero or more, not {}",
           graph_.variable_name(variable), states, weights);
    }
    const std::span<double> own = logs.subspan(graph_.first_state(variable), states);
    for (std::int64_t state = 0; state < states; ++state) own[state] += std::log(weights[state]);
  }

  /// Subtracts each variable's largest logarithm, where that is large. Returns the sum of what it subtracted.
  double take_out_peaks(std::span<double> logs) const {
    const Factors factors = Access::factors(graph_);
    double sum = 0;
    for (std::int32_t variable = 0; variable < factors->variable_count(); ++variable) {
      const std::span<double> own = logs.subspan(factors->first_state(variable), factors->states(variable));
      const double peak = large_peak_of(own);
      if (peak == 0) continue;
      for (double& log : own) log -= peak;
      sum += peak;
    }
    return sum;
  }

  FactorGraph graph_;
  Shape shape_;
  Settings settings_;
  Options options_;
  std::shared_ptr<const Border> border_;
  std::unique_ptr<graph::Exchanges> exchanges_;
  std::optional<BruteForce> brute_force_;
  std::unique_ptr<Inference> inference_;
  Mutex mutex_;
  graph::PlanCache plans_;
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

}  // namespace plait::bp
