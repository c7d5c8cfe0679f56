#include "bp/unaries.hpp"

#include <numbers>

#include "base/element.hpp"
#include "bp/factor_graph.hpp"
#include "bp/scales.hpp"

namespace plait::bp {
namespace {

/// Reads the queries of one graph.
class QueryReader {
 public:
  explicit QueryReader(const FactorGraph& graph)
      : graph_(&graph), factors_(&Access::content(graph).factors) {}

  /// Whether the query is just unaries that need no change. A long chain then needs no copy of them.
  bool is_ready(const Query& query) const {
    const std::optional<Array>& given = query.unaries;
    if (!given || given->dtype() != DType::float64 || !query.evidence.empty() || !query.likelihoods.empty())
      return false;
    check_shape(*given);
    const std::span<const double> logs = given->values<double>();
    if (std::ranges::all_of(logs, [](double log) { return std::abs(log) <= kLargestPeak; })) return true;
    const double* log = logs.data();
    bool is_plain = true;
    for (std::int32_t variable = 0; variable < factors_->variable_count(); ++variable) {
      double peak = kImpossible;
      for (const double* const end = log + factors_->states(variable); log != end; ++log) {
        peak = std::max(peak, *log);
        is_plain &= *log >= -ops::largest_message(DType::float64) || *log == kImpossible;
      }
      is_plain &= std::abs(peak) <= kLargestPeak;
    }
    return is_plain;
  }

  /// Fills `logs`, and returns what it has subtracted from them.
  double read(const Query& query, std::span<double> logs, DType dtype) const {
    if (query.unaries) {
      copy_unaries(*query.unaries, logs);
    } else {
      std::ranges::fill(logs, 0);
    }
    for (const Likelihood& likelihood : query.likelihoods) add_likelihood(likelihood, logs);
    for (const Observation& observation : query.evidence) {
      check_observation(*graph_, observation);
      const std::span<double> own = states_of(observation.variable, logs);
      const double kept = own[observation.state];
      std::ranges::fill(own, kImpossible);
      own[observation.state] = kept;
    }
    return query.unaries || !query.likelihoods.empty() ? take_out_peaks(logs, dtype) : 0;
  }

 private:
  std::span<double> states_of(std::int64_t variable, std::span<double> logs) const {
    const auto position = static_cast<std::int32_t>(variable);
    return logs.subspan(factors_->first_state(position), factors_->states(position));
  }

  void check_shape(const Array& given) const {
    if (const Shape shape = graph_->shape(); given.shape() != shape)
      fail("unaries must have the shape {}, not {}", shape, given.shape());
  }

  void copy_unaries(const Array& given, std::span<double> logs) const {
    check_shape(given);
    visit_dtype(given.dtype(), [&]<class From>() {
      for (std::int64_t i = 0; i < std::ssize(logs); ++i)
        logs[i] = convert<double>(load<From>(given.data(), i));
    });
    const auto bad = std::ranges::find_if_not(logs, [](double log) { return log < -kImpossible; });
    if (bad != logs.end())
      fail("unaries must be logarithms that are finite or -inf, but element {} is {}", bad - logs.begin(),
           *bad);
  }

  void add_likelihood(const Likelihood& likelihood, std::span<double> logs) const {
    const auto& [variable, weights] = likelihood;
    const std::int64_t states = graph_->state_count(variable);
    const auto is_valid = [](double weight) { return weight >= 0 && std::isfinite(weight); };
    if (std::ssize(weights) != states || !std::ranges::all_of(weights, is_valid)) {
      fail("the evidence on variable {} must be {} likelihoods that are finite and zero or more, not {}",
           graph_->variable_name(variable), states, weights);
    }
    const std::span<double> own = states_of(variable, logs);
    for (std::int64_t state = 0; state < states; ++state) own[state] += std::log(weights[state]);
  }

  /// Subtracts each variable's largest logarithm, where that is large. Returns the sum of what it subtracted.
  double take_out_peaks(std::span<double> logs, DType dtype) const {
    double sum = 0;
    for (std::int32_t variable = 0; variable < factors_->variable_count(); ++variable) {
      const std::span<double> own = states_of(variable, logs);
      const double peak = large_peak_of(own);
      for (double& log : own) log = ops::saturate(log - peak, dtype);
      sum += peak;
    }
    return sum;
  }

  const FactorGraph* graph_;
  const FactorList* factors_;
};

}  // namespace

void Unaries::restore_offset(std::int64_t index, Result& result) const {
  for (std::optional<double>* log10 : {&result.log10_score, &result.log10_bound, &result.log10_z}) {
    if (log10->value_or(kImpossible) > kImpossible) **log10 += offsets[index] * std::numbers::log10e;
  }
}

Unaries read_unaries(const FactorGraph& graph, std::span<const Query> queries, std::int64_t first,
                     std::int64_t count, DType dtype) {
  const QueryReader reader(graph);
  const std::int64_t size = Access::content(graph).factors.state_count();
  if (queries.size() == 1 && dtype == DType::float64 && reader.is_ready(queries[0]))
    return {queries[0].unaries.value().reshape({1, size}), {0}};

  Unaries unaries{Array::uninitialized(dtype, {count, size}), std::vector<double>(count)};
  std::vector<double> wide(dtype == DType::float64 ? 0 : size);
  for (std::int64_t index = 0; index < count; ++index) {
    const std::span logs = dtype == DType::float64
                               ? unaries.rows.mutable_values<double>().subspan(index * size, size)
                               : std::span(wide);
    in_case(queries, first + index,
            [&] { unaries.offsets[index] = reader.read(queries[first + index], logs, dtype); });
    if (dtype == DType::float32) {
      std::ranges::transform(wide, unaries.rows.mutable_values<float>().begin() + index * size,
                             [](double log) { return static_cast<float>(log); });
    }
  }
  return unaries;
}

}  // namespace plait::bp
