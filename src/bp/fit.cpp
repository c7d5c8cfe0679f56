// Learns the tables of a Bayesian network: by counting, and by expectation-maximisation where values are
// missing.
#include <random>

#include "base/float_mode.hpp"
#include "base/interruption.hpp"
#include "bp/factor_graph.hpp"
#include "bp/options.hpp"
#include "bp/simplify.hpp"

namespace plait::bp {
namespace {

/// The factor marginals of this many numbers are held at once.
constexpr std::int64_t kNumbersInChunk = 1 << 17;

/// A number for each entry of each table, end to end.
using Counts = std::vector<double>;

class Learner {
 public:
  Learner(const FactorGraph& graph, const Array& data)
      : tables_(as_tables(Access::content(graph).factors, false)),
        states_(checked_data(graph, data)),
        rows_(data.shape()[0]),
        of_complete_rows_(tables_->values().size()),
        of_seen_families_(tables_->values().size()) {
    if (rows_ == 0) fail("there are no rows to fit");
    std::vector<std::int64_t> incomplete;
    for (std::int64_t index = 0; index < rows_; ++index) {
      poll_interruption();
      const bool is_complete = std::ranges::count(row(index), kMissing) == 0;
      if (!is_complete) incomplete.push_back(index);
      count_families(row(index), is_complete ? of_complete_rows_ : of_seen_families_);
    }
    std::ranges::transform(of_seen_families_, of_complete_rows_, of_seen_families_.begin(), std::plus());
    merge_equal_rows(incomplete);
  }

  FitReport learn(const FitSettings& settings, const Options& options) {
    if (chunks_.empty()) {
      maximize(of_complete_rows_, settings.prior);
      return {Status::exact, 0};
    }
    start();
    Solver solver(Access::graph_of(*tables_), {.factor_marginals = true}, options);
    Counts last(of_complete_rows_.size(), kImpossible);
    for (std::int64_t iteration = 1; iteration <= settings.max_iter; ++iteration) {
      const auto [counts, is_settled] = expect(solver);
      maximize(counts, settings.prior);
      const auto is_near = [most = settings.tol * static_cast<double>(rows_)](double a, double b) {
        return std::abs(a - b) <= most;
      };
      if (std::ranges::equal(counts, last, is_near))
        return {is_settled ? Status::converged : Status::max_iter, iteration};
      last = counts;
      solver.update(Access::graph_of(*tables_));
    }
    return {Status::max_iter, settings.max_iter};
  }

  FactorList take_tables() { return std::move(*tables_); }

 private:
  /// Distinct rows that lack a value, each with its position and the times that it occurs.
  struct Chunk {
    std::vector<Query> queries;
    std::vector<std::pair<std::int64_t, double>> origins;
  };

  std::span<const std::int32_t> row(std::int64_t index) const {
    return std::span(states_).subspan(index * tables_->variable_count(), tables_->variable_count());
  }

  void count_families(std::span<const std::int32_t> states, Counts& counts) const {
    tables_->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      std::int64_t entry = 0;
      for (const std::int32_t variable : factor.scope) {
        if (states[variable] == kMissing) return;
        entry = entry * tables_->states(variable) + states[variable];
      }
      ++counts[tables_->offset_of(factor) + entry];
    });
  }

  void merge_equal_rows(std::vector<std::int64_t>& indices) {
    std::ranges::stable_sort(indices, [&](std::int64_t a, std::int64_t b) {
      return std::ranges::lexicographical_compare(row(a), row(b));
    });
    const std::int64_t most =
        64 * std::max<std::int64_t>(1, kNumbersInChunk / 64 / std::ssize(of_complete_rows_));
    for (const std::int64_t index : indices) {
      if (!chunks_.empty() && std::ranges::equal(row(index), row(chunks_.back().origins.back().first))) {
        ++chunks_.back().origins.back().second;
        continue;
      }
      if (chunks_.empty() || std::ssize(chunks_.back().queries) == most) chunks_.emplace_back();
      chunks_.back().origins.emplace_back(index, 1);
      chunks_.back().queries.push_back(
          to_queries(Array::borrow(DType::int32, {1, tables_->variable_count()}, row(index).data()))[0]);
    }
  }

  /// Each table starts from the rows that have all its variables. One that no row has keeps its own numbers,
  /// shaken a little, since EM cannot tell apart hidden states that start alike.
  void start() {
    constexpr double kShake = 0.2;
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): a fit repeats
    Counts counts = of_seen_families_;
    tables_->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      const std::span own = std::span(counts).subspan(
          tables_->offset_of(factor), static_cast<std::size_t>(tables_->table_size(factor.scope)));
      const bool is_seen = std::ranges::max(own) > 0;
      const double peak = *std::max_element(factor.values, factor.values + own.size());
      for (std::size_t entry = 0; entry < own.size(); ++entry) {
        const double shake = kShake * static_cast<double>(random()) / std::minstd_rand::modulus;
        own[entry] = is_seen ? own[entry] + 1 : std::exp(factor.values[entry] - peak + shake);
      }
    });
    maximize(counts, 0);
  }

  /// The expected counts, and whether belief propagation, if that is the method, has settled on every row.
  std::pair<Counts, bool> expect(const Solver& solver) const {
    bool is_settled = true;
    Counts counts = of_complete_rows_;
    for (const auto& [queries, origins] : chunks_) {
      const std::vector<Result> results =
          solver.run_batch(queries, [](std::int64_t, double) { poll_interruption(); });
      for (std::size_t i = 0; i < results.size(); ++i) {
        const auto [index, times] = origins[i];
        is_settled = is_settled && results[i].status != Status::max_iter;
        if (results[i].status == Status::contradiction)
          fail("row {} is impossible, by the zeros in the tables of variables that are never seen together",
               index);
        std::ranges::transform(
            counts, results[i].factor_marginals.value().values<double>(), counts.begin(),
            [weight = times](double count, double share) { return count + weight * share; });
      }
    }
    return {std::move(counts), is_settled};
  }

  /// A row with no counts becomes uniform.
  void maximize(const Counts& counts, double prior) {
    const std::span<double> logs = tables_->values();
    tables_->for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
      const std::int32_t states = tables_->states(factor.scope.back());
      const std::int64_t end =
          tables_->offset_of(factor) + static_cast<std::int64_t>(tables_->table_size(factor.scope));
      for (std::int64_t first = tables_->offset_of(factor); first < end; first += states) {
        const double sum = std::accumulate(&counts[first], &counts[first] + states, prior * states);
        for (std::int64_t entry = first; entry < first + states; ++entry)
          logs[entry] = std::log(sum > 0 ? (counts[entry] + prior) / sum : 1.0 / states);
      }
    });
  }

  std::shared_ptr<FactorList> tables_;
  std::vector<std::int32_t> states_;
  std::int64_t rows_;
  Counts of_complete_rows_;
  Counts of_seen_families_;
  std::vector<Chunk> chunks_;
};

}  // namespace

FitReport FactorGraph::fit(const Array& data, const FitSettings& settings, const Options& options) {
  const FloatMode mode(false);
  for (const auto& [name, value] : {std::pair("prior", settings.prior), std::pair("tol", settings.tol)}) {
    if (!(value >= 0 && value <= 1e100)) fail("{} must be from 0 to 1e100, not {}", name, value);
  }
  check_ranges(settings);
  graph::check_options(options);
  if (const std::string flaw = as_network(*this).flaw; !flaw.empty())
    fail("fit needs a Bayesian network, in which each variable is the last of one factor, but {}", flaw);
  Learner learner(*this, data);
  const FitReport report = learner.learn(settings, options);
  *this = Access::with_factors(*this, learner.take_tables());
  return report;
}

}  // namespace plait::bp
