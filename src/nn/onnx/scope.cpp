#include "nn/onnx/scope.hpp"

#include "base/fail.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {

void Scope::enter(const ScheduledGraph& subgraph, const std::vector<GraphValue>& arguments) {
  subgraph.check_arguments(arguments.size());
  for (const auto& [tensor, slot] : subgraph.constants) values_[slot] = {graph_.constant(tensor->value)};
  for (std::size_t i = 0; i < arguments.size(); ++i) values_[subgraph.inputs[i].slot] = arguments[i];
}

void Scope::lower(const ScheduledNode& step, Program& program) {
  const graph::Label label(graph_, label_of(*step.node));
  with_context([&] { return describe(*step.node); },
               [&] {
                 Node node(step, *this);
                 Results results = step.op->lower(node, program);
                 node.check_all_read();
                 graph::Budget::check_size(graph_);
                 step.check_results(results.values.size());
                 // Each insertion makes a list of its own, so a chain of them takes quadratic memory.
                 for (const GraphValue& value : results.values) {
                   if (value.sequence)
                     graph::Budget::spend(static_cast<double>(value.sequence->size() * sizeof(Tensor)));
                 }
                 for (std::size_t i = 0; i < step.outputs.size(); ++i) {
                   if (step.outputs[i]) values_[*step.outputs[i]] = std::move(results.values[i]);
                 }
               });
}

std::vector<GraphValue> Scope::lower(const ScheduledGraph& subgraph, Program& program,
                                     const std::vector<GraphValue>& arguments) {
  enter(subgraph, arguments);
  for (const ScheduledNode& step : subgraph.steps) lower(step, program);
  std::vector<GraphValue> outputs;
  outputs.reserve(subgraph.outputs.size());
  for (const auto& [info, slot] : subgraph.outputs) outputs.push_back(values_.at(slot));
  return outputs;
}

}  // namespace plait::nn::onnx
