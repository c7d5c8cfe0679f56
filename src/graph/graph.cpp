#include "base/fail.hpp"
#include "base/shape.hpp"
#include "graph/state.hpp"

namespace plait {
namespace graph {

const std::shared_ptr<State>& Access::state(const Tensor& tensor) {
  view(tensor);
  return tensor.graph_;
}

const View& Access::view(const Tensor& tensor) {
  if (tensor.view_ == nullptr) fail("the Tensor is an empty handle; get one from a Graph or an op");
  return *tensor.view_;
}

Tensor Access::tensor(std::shared_ptr<State> state, View view) {
  element_count(view.layout.shape);
  Tensor tensor;
  tensor.graph_ = std::move(state);
  tensor.view_ = std::make_shared<View>(std::move(view));
  return tensor;
}

std::span<const Source* const> Access::statements(const Program& program) {
  if (program.statements_ == nullptr) return {};
  return program.statements_->results;
}

void Access::append(Program& program, const Tensor& result) {
  if (program.graph_ == nullptr) {
    program.graph_ = result.graph_;
    program.statements_ = std::make_shared<Statements>();
  }
  if (program.graph_ != result.graph_) fail("the Program already works on the tensors of another Graph");
  if (program.statements_.use_count() > 1)
    program.statements_ = std::make_shared<Statements>(*program.statements_);
  program.statements_->results.push_back(result.view_->source);
}

Tensor add_source(const std::shared_ptr<State>& state, Source source) {
  element_count(source.type.shape);
  Source& added = state->sources.emplace_back(std::move(source));
  return Access::tensor(state, {&added, ir::Layout::row_major(added.type.shape)});
}

Tensor add_computed(Source::Kind kind, std::shared_ptr<const ir::Op> op,
                    const std::vector<Tensor>& operands) {
  const std::shared_ptr<State>& state = Access::state(operands.front());
  std::vector<View> views;
  std::vector<ir::Type> types;
  for (const Tensor& operand : operands) {
    if (Access::state(operand) != state) fail("the tensors belong to different Graphs");
    views.push_back(Access::view(operand));
    types.push_back({operand.dtype(), operand.shape()});
  }
  ir::Type type = op != nullptr ? op->infer(types).front() : types.front();
  return add_source(state,
                    {kind, std::move(type), state->label, std::nullopt, std::move(op), std::move(views)});
}

}  // namespace graph

using graph::Access;
using graph::Source;

Graph::Graph() : state_(std::make_shared<graph::State>()) {}

Tensor Graph::input(const std::string& name, DType dtype, const Shape& shape) {
  if (state_->input_names.contains(name)) fail("the graph already has an input named {:?}", name);
  Tensor tensor = add_source(state_, {Source::Kind::input, {dtype, shape}, name});
  state_->inputs.push_back(Access::view(tensor).source);
  state_->input_names.insert(name);
  return tensor;
}

Tensor Graph::constant(const Array& value) {
  return add_source(state_, {Source::Kind::constant, {value.dtype(), value.shape()}, {}, value});
}

void Graph::output(const std::string& name, const Tensor& value) {
  if (Access::state(value) != state_) fail("the output {:?} is a tensor of another Graph", name);
  if (!state_->output_names.insert(name).second) fail("the graph already has an output named {:?}", name);
  state_->outputs.emplace_back(name, Access::view(value));
}

}  // namespace plait
