#include "nn/onnx/scope.hpp"

#include "base/fail.hpp"
#include "graph/front_end.hpp"
#include "nn/budget.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {

void Scope::enter(const Block& block, const std::vector<Value>& arguments) {
  block.check_arguments(arguments.size());
  for (const auto& [tensor, slot] : block.constants) values_[slot] = {graph_.constant(tensor->value)};
  for (std::size_t i = 0; i < arguments.size(); ++i) values_[block.inputs[i].slot] = arguments[i];
}

void Scope::lower(const Step& step, Program& program) {
  const graph::Label label(graph_, label_of(*step.node));
  with_context([&] { return describe(*step.node); },
               [&] {
                 Node node(step, *this);
                 Results results = step.op->lower(node, program);
                 node.check_all_read();
                 Budget::check_size(graph_);
                 step.check_results(results.values.size());
                 // Each insertion makes a list of its own, so a chain of them takes quadratic memory.
                 for (const Value& value : results.values) {
                   if (value.sequence)
                     Budget::spend(static_cast<double>(value.sequence->size() * sizeof(Tensor)));
                 }
                 for (std::size_t i = 0; i < step.outputs.size(); ++i) {
                   if (step.outputs[i]) values_[*step.outputs[i]] = std::move(results.values[i]);
                 }
               });
}

std::vector<Value> Scope::lower(const Block& block, Program& program, const std::vector<Value>& arguments) {
  enter(block, arguments);
  for (const Step& step : block.steps) lower(step, program);
  std::vector<Value> outputs;
  outputs.reserve(block.outputs.size());
  for (const auto& [info, slot] : block.outputs) outputs.push_back(values_.at(slot));
  return outputs;
}

}  // namespace plait::nn::onnx
