#include "nn/onnx/scope.hpp"

#include "base/fail.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/lengths/symbolic.hpp"
#include "graph/state.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/encoding.hpp"

namespace plait::nn::onnx {
namespace {

/// Where the data decide the lengths, capacities multiply. Past this many elements, exact shapes are better.
constexpr std::int64_t kLargestCapacity = 1 << 28;

void limit_capacity(const Tensor& x) {
  if (x.size() <= kLargestCapacity) return;
  for (const graph::Extent& extent : graph::extents_of(x)) {
    if (!extent.hint()) give_up(extent, "the capacity of its result would be too large");
  }
}

/// While this exists, the Graph notes a Setback rather than refuses it.
class NotingSetbacks {
 public:
  explicit NotingSetbacks(graph::Symbols& symbols)
      : symbols_(&symbols), outer_(std::exchange(symbols.notes_setbacks, true)) {}
  NotingSetbacks(const NotingSetbacks&) = delete;
  NotingSetbacks& operator=(const NotingSetbacks&) = delete;
  ~NotingSetbacks() { symbols_->notes_setbacks = outer_; }

 private:
  graph::Symbols* symbols_;
  bool outer_;
};

}  // namespace

GraphValue initial_value(Graph& graph, const formats::onnx::Tensor& stored) {
  using Storage = formats::onnx::Tensor::Storage;
  const Tensor codes = graph.constant(stored.value);
  if (stored.storage != Storage::bfloat16)
    return {.tensor = codes, .bits = stored.storage == Storage::widened ? 4 : 8};
  const auto widening = std::make_shared<ops::Dequantize>(ops::Encoding{ops::Encoding::Kind::bfloat16});
  return {graph::add_computed(graph::Source::Kind::deferred, widening, {codes})};
}

void Scope::enter(const ScheduledGraph& subgraph, const std::vector<GraphValue>& arguments) {
  subgraph.check_arguments(arguments.size());
  for (const auto& [tensor, slot] : subgraph.constants) values_[slot] = initial_value(graph_, *tensor);
  for (std::size_t i = 0; i < arguments.size(); ++i) values_[subgraph.inputs[i].slot] = arguments[i];
}

Tensor Scope::nonzero(Program& program, const Tensor& x) {
  for (const auto& [flags, positions] : nonzeros_) {
    if (graph::is_same_view(flags, x)) return positions;
  }
  constexpr std::size_t kRemembered = 256;  // which keeps the search short
  if (nonzeros_.size() == kRemembered) nonzeros_.erase(nonzeros_.begin());
  return nonzeros_.emplace_back(x, graph::nonzero(program, x)).second;
}

// NOLINTBEGIN(misc-no-recursion): the reader limits the nesting of graphs
Results Scope::apply(const ScheduledNode& step, Program& program) {
  graph::Symbols& symbols = graph::symbols_of(graph_);
  if (step.op->lengths == Lengths::refused && !symbols.empty()) {
    for (const Slot slot : step.reads) {
      for (const Tensor& tensor : values_.at(slot).tensors())
        graph::expect_fixed(tensor, "it takes only whole axes");
    }
    if (symbols.setback) return Obstacle{};
  }
  Node node(step, *this);
  if (std::optional<Obstacle> obstacle = node.obstacle_to(step.op->needs)) return *obstacle;
  Results results = step.op->lower(node, program);
  if (results.obstacle) return results;
  node.check_all_read();
  graph::Budget::check_size(graph_);
  step.check_results(results.values.size());
  for (GraphValue& value : results.values) {
    if (value.sequence) {
      // Each insertion makes a list of its own, so a chain of them takes quadratic memory.
      graph::Budget::spend(static_cast<double>(value.sequence->size() * sizeof(Tensor)));
    } else if (!symbols.empty()) {
      limit_capacity(value.tensor);
      value.tensor = graph::simplified(value.tensor);
    }
  }
  return results;
}

std::optional<Obstacle> Scope::lower(const ScheduledNode& step, Program& program) {
  const graph::Label label(graph_, label_of(*step.node));
  graph::Symbols& symbols = graph::symbols_of(graph_);
  const NotingSetbacks noting(symbols);
  Results results = Obstacle{};
  try {
    results = apply(step, program);
  } catch (const InputError& error) {
    // After a Setback, the shapes mean nothing.
    if (!symbols.setback) fail_in(describe(*step.node), error);
  }
  if (const std::optional<graph::Setback> setback = std::exchange(symbols.setback, std::nullopt)) {
    return Obstacle{
        fmt::format("{}: {}, and a length is known only at run time", describe(*step.node), setback->reason),
        {},
        false,
        setback->symbols};
  }
  for (std::size_t i = 0; !results.obstacle && i < step.outputs.size(); ++i) {
    if (step.outputs[i]) values_[*step.outputs[i]] = std::move(results.values[i]);
  }
  return results.obstacle;
}

Results Scope::lower(const ScheduledGraph& subgraph, Program& program,
                     const std::vector<GraphValue>& arguments) {
  enter(subgraph, arguments);
  // What a graph computes is not there for its neighbours, even if it fails.
  const auto restore = [outer = nonzeros_](Scope* scope) { scope->nonzeros_ = outer; };
  const std::unique_ptr<Scope, decltype(restore)> closing(this, restore);
  for (const ScheduledNode& step : subgraph.steps) {
    if (std::optional<Obstacle> obstacle = lower(step, program)) return *obstacle;
  }
  std::vector<GraphValue> outputs;
  outputs.reserve(subgraph.outputs.size());
  for (const auto& [info, slot] : subgraph.outputs) outputs.push_back(values_.at(slot));
  return outputs;
}
// NOLINTEND(misc-no-recursion)

}  // namespace plait::nn::onnx
