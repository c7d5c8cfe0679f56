#include <algorithm>
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/shape.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/runs.hpp"
#include "graph/state.hpp"

namespace plait {
namespace graph {

const std::shared_ptr<State>& Access::state(const Tensor& tensor) {
  view(tensor);
  return tensor.graph_;
}

Graph Access::graph(std::shared_ptr<State> state) {
  Graph graph;
  graph.state_ = std::move(state);
  return graph;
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

std::string Source::describe() const {
  const std::string called = name.empty() ? fmt::format("#{}", number) : fmt::format("{:?}", name);
  switch (kind) {
    case Kind::input: return "the input " + called;
    case Kind::constant: return "the constant " + called;
    case Kind::variable: return "the variable " + called;
    default: return fmt::format("the result {} of {}", called, op != nullptr ? op->name() : "a reshape");
  }
}

const View& view_in(const std::shared_ptr<State>& state, const Tensor& tensor) {
  if (Access::state(tensor) != state) fail("the tensor belongs to another Graph");
  return Access::view(tensor);
}

const View& fixed_view_in(const std::shared_ptr<State>& state, const Tensor& tensor) {
  expect_fixed(tensor, "a tensor with a length must first go through pad_to_capacity");
  return view_in(state, tensor);
}

Tensor add_source(const std::shared_ptr<State>& state, Source source) {
  element_count(source.type.shape);
  source.number = state->sources.size();
  source.varies = source.kind == Source::Kind::input || source.kind == Source::Kind::variable ||
                  std::ranges::any_of(source.operands, [](const View& view) { return view.source->varies; });
  Source& added = state->sources.emplace_back(std::move(source));
  return Access::tensor(state, {&added, ir::Layout::row_major(added.type.shape)});
}

std::vector<Tensor> add_all_computed(Source::Kind kind, const std::shared_ptr<const ir::Op>& op,
                                     const std::vector<Tensor>& operands) {
  const std::shared_ptr<State>& state = Access::state(operands.front());
  std::vector<ir::Type> types;
  for (const Tensor& operand : operands) {
    if (Access::state(operand) != state) fail("the tensors belong to different Graphs");
    types.push_back({operand.dtype(), operand.shape()});
  }
  if (op != nullptr) types = op->infer(types);

  std::vector<Tensor> masked;
  if (std::ranges::any_of(operands, has_lengths)) masked = operands;
  const Extents lengths = follow_lengths(op.get(), masked);
  std::vector<View> views;
  views.reserve(operands.size());
  for (const Tensor& operand : masked.empty() ? operands : masked)
    views.push_back({Access::view(operand).source, Access::view(operand).layout});
  std::vector<Tensor> results;
  results.reserve(types.size());
  for (ir::Type& type : types) {
    Tensor& result = results.emplace_back(
        add_source(state, {kind, std::move(type), state->label, std::nullopt, op, views}));
    for (int axis = 0; axis < std::ssize(lengths); ++axis) {
      if (!lengths[axis].is_fixed()) result = with_extent(result, axis, lengths[axis]);
    }
  }
  if (results.size() == 1) return results;
  for (const Tensor& result : results) {
    for (const Tensor& sibling : results)
      Access::view(result).source->siblings.push_back(Access::view(sibling).source);
  }
  return results;
}

Tensor add_computed(Source::Kind kind, const std::shared_ptr<const ir::Op>& op,
                    const std::vector<Tensor>& operands) {
  return add_all_computed(kind, op, operands).front();
}

}  // namespace graph

using graph::Access;
using graph::Source;

namespace {

void expose(std::map<std::string, graph::View>& views, const std::string& name, const graph::View& view) {
  if (!views.emplace(name, view).second)
    fail("the host can already reach a tensor named {:?} that way", name);
}

}  // namespace

Graph::Graph() : state_(std::make_shared<graph::State>()) {}

Graph::Graph(const TileMachine& machine) : Graph() {
  if (machine.tiles < 1 || machine.tiles > limits::kTiles || machine.workers < 1 ||
      machine.workers > limits::kThreads || machine.exchange_bytes_per_cycle < 1 || machine.sync_cycles < 0 ||
      !(machine.clock_hz > 0)) {
    fail(
        "a tile machine needs 1 to {} tiles, 1 to {} workers, a positive clock and exchange rate, "
        "and no negative sync time",
        limits::kTiles, limits::kThreads);
  }
  state_->machine = machine;
}

const TileMachine& Graph::machine() const { return state_->machine; }

Tensor Graph::variable(DType dtype, const Shape& shape, const std::string& name) {
  return add_source(state_, {Source::Kind::variable, {dtype, shape}, name});
}

Tensor Graph::input(const std::string& name, DType dtype, const Shape& shape) {
  if (state_->input_names.contains(name)) fail("the graph already has an input named {:?}", name);
  Tensor tensor = add_source(state_, {Source::Kind::input, {dtype, shape}, name});
  state_->inputs.push_back(Access::view(tensor).source);
  state_->input_names.insert(name);
  return tensor;
}

Tensor Graph::constant(const Array& value, const std::string& name) {
  return add_source(state_, {Source::Kind::constant, {value.dtype(), value.shape()}, name, value});
}

void Graph::output(const std::string& name, const Tensor& value) {
  const graph::View& view = graph::view_in(state_, value);
  for (const graph::Extent& extent : view.extents) graph::scalar_beside(value, extent);
  if (!state_->output_names.insert(name).second) fail("the graph already has an output named {:?}", name);
  state_->outputs.emplace_back(name, view);
}

void Graph::host_read(const std::string& name, const Tensor& tensor) {
  const graph::View& view = graph::fixed_view_in(state_, tensor);
  std::set<const Source*> seen;
  const auto is_checked = [&](const Source& source) {
    if (source.kind == Source::Kind::input)
      fail("host_read {:?}: {} exists only during a run", name, source.describe());
    return source.kind != Source::Kind::deferred || seen.contains(&source);
  };
  graph::visit_operands_first(*view.source, is_checked, [&](const Source& source) { seen.insert(&source); });
  expose(state_->host_reads, name, view);
}

void Graph::host_write(const std::string& name, const Tensor& tensor) {
  const graph::View& view = graph::fixed_view_in(state_, tensor);
  with_context([&] { return fmt::format("host_write {:?}", name); }, [&] { graph::check_writable(view); });
  expose(state_->host_writes, name, view);
}

void Graph::add_codelets(const std::filesystem::path& file, const CodeletOptions& options) {
  state_->codelets.add_file(file, options);
}

void Graph::add_codelet_source(const std::string& source, const CodeletOptions& options) {
  state_->codelets.add_source(source, options);
}

}  // namespace plait
