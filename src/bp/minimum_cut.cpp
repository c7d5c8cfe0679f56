// The likeliest assignment of binary variables whose pairwise factors are submodular, as one op.
#include "ops/vision/minimum_cut.hpp"

#include <cmath>
#include <limits>
#include <numeric>

#include "bp/inference.hpp"

namespace plait::bp {
namespace {

using ops::CutGraph;

/// A table over two binary variables, as the product of a factor on each and of a table that is at most 1.
struct NormalForm {
  NormalForm() = default;
  NormalForm(const FactorList& factors, const Factor& factor) {
    for (const int i : {0, 1}) {
      for (const int j : {0, 1}) {
        rest[i][j] = factors.log_weight(factor, [&](std::int32_t v) { return v == factor.scope[0] ? i : j; });
        if (std::isfinite(rest[i][j])) noise = std::max(noise, kRelativeNoise * std::abs(rest[i][j]));
      }
      first[i] = std::max(rest[i][0], rest[i][1]);
      for (const int j : {0, 1}) rest[i][j] = first[i] == kImpossible ? 0 : rest[i][j] - first[i];
    }
    // An impossible state couples nothing.
    for (const int i : {0, 1}) {
      if (first[i] == kImpossible) rest[i] = rest[1 - i];
    }
    for (const int j : {0, 1}) {
      second[j] = std::max(rest[0][j], rest[1][j]);
      for (const int i : {0, 1}) rest[i][j] = second[j] == kImpossible ? 0 : rest[i][j] - second[j];
    }
  }

  /// Each row and column of the rest has a 1, so either equal states cost nothing or different ones do.
  bool is_submodular() const { return rest[0][0] >= -noise && rest[1][1] >= -noise; }

  /// Rounding may leave this much of the largest logarithm in the rest of a table that couples nothing.
  static constexpr double kRelativeNoise = 4 * std::numeric_limits<double>::epsilon();

  double noise = 0;
  std::array<double, 2> first{};
  std::array<double, 2> second{};
  std::array<std::array<double, 2>, 2> rest{};
};

/// Calls `visit(factor, forward, backward)` with the positions of each pairwise factor's arcs.
template <class Visit>
void for_each_pair(const FactorList& factors, const CutGraph& graph, const Visit& visit) {
  std::vector<std::int32_t> next = graph.first_arcs;
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    if (factor.scope.size() == 2) visit(factor, next[factor.scope[0]]++, next[factor.scope[1]]++);
  });
}

std::shared_ptr<const CutGraph> lay_out_arcs(const FactorList& factors) {
  auto graph = std::make_shared<CutGraph>();
  std::vector<std::int32_t>& firsts = graph->first_arcs;
  firsts.resize(factors.variable_count() + 1);
  for (const FactorList::Batch& batch : factors.batches()) {
    if (std::ssize(batch.scopes) < 2 * batch.count) continue;
    for (const std::int32_t variable : batch.scopes) ++firsts[variable + 1];
  }
  std::partial_sum(firsts.begin(), firsts.end(), firsts.begin());
  graph->arcs.resize(firsts.back());
  for_each_pair(factors, *graph, [&](const Factor& factor, std::int32_t forward, std::int32_t backward) {
    graph->arcs[forward] = {factor.scope[1], backward};
    graph->arcs[backward] = {factor.scope[0], forward};
  });
  return graph;
}

/// Whether some component is a strip: hundreds of breadth-first levels, with only a few nodes in each.
bool has_long_strip(const CutGraph& graph) {
  constexpr std::int64_t kLeastLength = 256;
  constexpr std::int64_t kMostWidth = 16;
  std::vector<std::int32_t> levels(graph.node_count(), 0);
  std::vector<std::int32_t> queue;
  for (std::int32_t root = 0; root < graph.node_count(); ++root) {
    if (levels[root] > 0) continue;
    levels[root] = 1;
    queue.assign(1, root);
    for (std::size_t next = 0; next < queue.size(); ++next) {
      const std::int32_t node = queue[next];
      for (std::int32_t arc = graph.first_arcs[node]; arc < graph.first_arcs[node + 1]; ++arc) {
        if (const std::int32_t head = graph.arcs[arc].head; levels[head] == 0) {
          levels[head] = levels[node] + 1;
          queue.push_back(head);
        }
      }
    }
    const std::int64_t length = levels[queue.back()];
    if (length >= kLeastLength && std::ssize(queue) <= kMostWidth * length) return true;
  }
  return false;
}

/// Empty unless every pair is submodular.
std::optional<Array> cut_values_of(const FactorList& factors, const CutGraph& graph) {
  const Array array = Array::zeros(DType::float64, {1, graph.value_count()});
  const std::span<double> values = array.mutable_values<double>();
  factors.for_each_factor([&](std::int32_t /*number*/, const Factor& factor) {
    for (int state = 0; factor.scope.size() < 2 && state <= std::ssize(factor.scope); ++state) {
      values[factor.scope.empty() ? 0 : CutGraph::prior_at(factor.scope[0], state)] +=
          factors.log_weight(factor, [&](std::int32_t /*variable*/) { return state; });
    }
  });
  NormalForm form;
  const double* source = nullptr;
  bool are_submodular = true;
  for_each_pair(factors, graph, [&](const Factor& factor, std::int32_t forward, std::int32_t backward) {
    if (std::exchange(source, factor.values) != factor.values) form = {factors, factor};
    are_submodular = are_submodular && form.is_submodular();
    for (const int state : {0, 1}) {
      values[CutGraph::prior_at(factor.scope[0], state)] += form.first[state];
      values[CutGraph::prior_at(factor.scope[1], state)] += form.second[state];
    }
    values[graph.capacity_at(forward)] = -form.rest[0][1];
    values[graph.capacity_at(backward)] = -form.rest[1][0];
  });
  return are_submodular ? std::optional(array) : std::nullopt;
}

class GraphCut final : public Inference {
 public:
  GraphCut(Factors given, std::shared_ptr<const CutGraph> graph, Array values)
      : given_(std::move(given)), graph_(std::move(graph)), values_(std::move(values)) {}

  Method method() const override { return Method::exact; }
  double size() const override { return static_cast<double>(graph_->value_count()); }

  std::optional<Array> tables_of(const Factors& factors) const override {
    return factors == given_ ? values_ : cut_values_of(*factors, *graph_);
  }

  NamedTensors append(Script& script, const Cases& cases) const override {
    const graph::Label label(script.graph(), "exact inference");
    const std::vector<Value> found =
        apply<ops::MinimumCut>({cases.tables.value(), as_type(cases.unaries, DType::float64)}, graph_);
    return {{kExactLog, found[0]}, {"assignment", found[1]}};
  }

 private:
  Factors given_;
  std::shared_ptr<const CutGraph> graph_;
  Array values_;
};

}  // namespace

std::unique_ptr<Inference> set_up_submodular(const Factors& factors, const Settings& settings,
                                             std::size_t max_memory) {
  if (factors->variable_count() == 0 || !factors->is_uniform() || factors->states(0) != 2) return nullptr;
  std::int64_t pairs = 0;
  for (const FactorList::Batch& batch : factors->batches()) {
    if (std::ssize(batch.scopes) > 2 * batch.count) return nullptr;
    if (std::ssize(batch.scopes) > batch.count) pairs += batch.count;
  }
  if (pairs < factors->variable_count()) return nullptr;
  std::shared_ptr<const CutGraph> graph = lay_out_arcs(*factors);
  std::optional<Array> values = cut_values_of(*factors, *graph);
  if (!values) return nullptr;
  // Along a strip, flow may take time in the square of the length, and a junction tree takes linear time.
  Settings if_quick = settings;
  if_quick.method = Method::automatic;
  if (auto tree = has_long_strip(*graph) ? set_up_exact(factors, if_quick, max_memory) : nullptr) return tree;
  return std::make_unique<GraphCut>(factors, std::move(graph), *std::move(values));
}

}  // namespace plait::bp
