#include "nn/onnx/node.hpp"

#include <algorithm>
#include <array>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/limits.hpp"
#include "base/mutex.hpp"
#include "base/shape.hpp"
#include "graph/budget.hpp"
#include "graph/front_end.hpp"
#include "graph/lengths/lengths.hpp"
#include "graph/lengths/symbolic.hpp"
#include "graph/state.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

using formats::onnx::Attribute;

std::string_view kind_of(const Attribute::Variant& value) {
  static constexpr std::array kKinds = {
      "of an unknown kind", "a float",           "an integer",       "a string",
      "a tensor",           "a graph",           "a list of floats", "a list of integers",
      "a list of strings",  "a list of tensors", "a list of graphs", "text"};
  static_assert(kKinds.size() == std::variant_size_v<Attribute::Variant>);
  return kKinds.at(value.index());
}

}  // namespace

Node::Node(const ScheduledNode& step, Scope& scope)
    : step_(&step),
      scope_(&scope),
      input_was_read_(step.inputs.size()),
      attribute_was_read_(step.node->attributes.size()) {
  inputs_.reserve(step.inputs.size());
  for (const std::optional<Slot>& slot : step.inputs) inputs_.push_back(slot ? &scope[*slot] : nullptr);
}

const GraphValue& Node::value(std::size_t index) {
  if (!has_input(index)) fail("its input {} is missing", index);
  input_was_read_[index] = true;
  return *inputs_[index];
}

const Tensor& Node::input(std::size_t index) {
  if (value(index).sequence) fail("{} must be a tensor, not a sequence", describe_input(index));
  return value(index).tensor;
}

const std::vector<Tensor>& Node::sequence(std::size_t index) {
  const std::optional<std::vector<Tensor>>& items = value(index).sequence;
  if (!items) fail("{} must be a sequence, not a tensor", describe_input(index));
  return *items;
}

std::optional<Tensor> Node::optional_input(std::size_t index) {
  return has_input(index) ? std::optional(input(index)) : std::nullopt;
}

std::vector<Tensor> Node::all_inputs(std::size_t first) {
  std::vector<Tensor> tensors = {input(first)};
  for (std::size_t index = first + 1; index < inputs_.size(); ++index) tensors.push_back(input(index));
  return tensors;
}

std::string Node::describe_input(std::size_t index) const {
  return fmt::format("its input {} ({:?})", index, step_->node->inputs[index]);
}

std::optional<Obstacle> Node::obstacle_to(std::span<const std::size_t> indices) {
  for (const std::size_t index : indices) {
    if (!has_input(index) || inputs_[index]->sequence || inputs_[index]->tensor.size() == 0) continue;
    if (std::optional<Obstacle> obstacle = obstacle_to(index)) return obstacle;
  }
  return std::nullopt;
}

std::optional<Obstacle> Node::obstacle_to(std::size_t index) {
  const Tensor& tensor = inputs_[index]->tensor;
  if (graph::has_lengths(tensor)) {
    graph::expect_fixed(tensor, describe_input(index) + " must be a whole list");
    return Obstacle{};
  }
  // The longest lists have two entries per axis, or one per output.
  const auto longest = std::max<std::int64_t>(2 * limits::kRank, output_count());
  if (tensor.size() != 1 && (tensor.rank() > 1 || tensor.size() > longest)) {
    fail("{} must be a short list, but its shape is {}", describe_input(index), tensor.shape());
  }
  if (graph::work_out_if_light(tensor) || graph::spelled_by(tensor)) return std::nullopt;
  // The searches below would take quadratic time, if many shapes came from one long computation.
  if (graph::is_known(tensor) || (scope_->purpose() == Scope::Purpose::part && is_data(index)))
    return leave_to_host(describe_input(index) + " decides a shape, and takes much work");
  const double work = graph::work_behind(tensor);
  if (std::isinf(work))
    return leave_to_host(describe_input(index) + " decides a shape, and comes from a loop or branch");

  // Inputs become part of a plan's key if they spell a shape out, or are flags and counts from which it
  // follows simply. Other data would have a new plan at every call. So would the bounds of a Slice, which
  // tend to move while its shape stays.
  const std::set<std::string> behind = graph::inputs_behind(tensor);
  const auto is_count = [&](const graph::Source* input) {
    return !behind.contains(input->name) ||
           (element_count(input->type.shape) == 1 && !is_float(input->type.dtype));
  };
  const bool suits_key = work <= kSimpleWork && step_->node->op_type != "Slice" &&
                         (work == 0 || std::ranges::all_of(graph::Access::state(tensor)->inputs, is_count));
  return Obstacle{fmt::format("{}: {} must be known when the graph is built, but depends on the input {:?}",
                              describe(*step_->node), describe_input(index), *behind.begin()),
                  behind, suits_key};
}

bool Node::is_data(std::size_t index) {
  return graph::work_behind(inputs_[index]->tensor, kSimpleWork) > kSimpleWork;
}

Obstacle Node::leave_to_host(std::string_view reason) const {
  return {fmt::format("{}: {}", describe(*step_->node), reason)};
}

Array Node::elements(std::size_t index) {
  const Tensor& tensor = input(index);
  if (tensor.size() == 0) return Array::zeros(tensor.dtype(), tensor.shape());
  if (std::optional<Array> known = graph::work_out_if_light(tensor)) return *known;
  const graph::Extents spelled = graph::spelled_by(tensor).value();
  Shape numbers;
  for (const graph::Extent& extent : spelled)
    numbers.push_back(graph::expect_fixed(extent, describe_input(index) + " must be fixed"));
  return to_array(tensor.dtype(), tensor.shape(), numbers);
}

graph::Extents Node::extents(std::size_t index) {
  const Tensor& tensor = input(index);
  const bool is_open = is_integer(tensor.dtype()) && tensor.size() > 0 && !graph::is_known(tensor);
  return is_open ? graph::spelled_by(tensor).value() : graph::to_extents(integers(index));
}

Shape Node::integers(std::size_t index) {
  const DType dtype = input(index).dtype();
  if (!is_integer(dtype)) fail("{} must hold integers, not {}", describe_input(index), dtype);
  return to_vector<std::int64_t>(elements(index));
}

std::vector<double> Node::numbers(std::size_t index) { return to_vector<double>(elements(index)); }

double Node::number(std::size_t index) {
  const Tensor& tensor = input(index);
  if (tensor.size() != 1)
    fail("{} must be a scalar, but its shape is {}", describe_input(index), tensor.shape());
  return numbers(index).front();
}

std::int64_t Node::whole_number(std::size_t index) {
  number(index);
  return integers(index).front();
}

std::optional<double> Node::number_if_known(std::size_t index) {
  const Tensor& tensor = input(index);
  const std::optional<Array> known = tensor.size() == 1 ? graph::work_out_if_light(tensor) : std::nullopt;
  return known ? std::optional(to_vector<double>(*known).front()) : std::nullopt;
}

const Attribute::Variant* Node::lookup(std::string_view name) {
  const std::vector<Attribute>& attributes = step_->node->attributes;
  const auto found = std::ranges::find(attributes, name, &Attribute::name);
  if (found == attributes.end()) return nullptr;
  attribute_was_read_[found - attributes.begin()] = true;
  return &found->value;
}

template <class T>
std::optional<T> Node::find(std::string_view name) {
  const Attribute::Variant* value = lookup(name);
  if (value == nullptr) return std::nullopt;
  if (const T* typed = std::get_if<T>(value)) return *typed;
  fail("the attribute {:?} must be {}, but is {}", name, kind_of(T()), kind_of(*value));
}

template std::optional<std::int64_t> Node::find(std::string_view);
template std::optional<float> Node::find(std::string_view);
template std::optional<std::string> Node::find(std::string_view);
template std::optional<Array> Node::find(std::string_view);
template std::optional<Shape> Node::find(std::string_view);
template std::optional<std::vector<float>> Node::find(std::string_view);
template std::optional<std::vector<std::string>> Node::find(std::string_view);

std::optional<Array> Node::find_elements(std::string_view name) {
  const Attribute::Variant* value = lookup(name);
  if (const auto* text = std::get_if<formats::onnx::Text>(value)) return text->codes;
  if (const auto* floats = std::get_if<std::vector<float>>(value))
    return Array::from({std::ssize(*floats)}, *floats);
  if (const auto* integers = std::get_if<Shape>(value))
    return Array::from({std::ssize(*integers)}, *integers);
  if (const auto* none = std::get_if<std::vector<std::string>>(value); none != nullptr && none->empty())
    return Array();
  return find<Array>(name);
}

bool Node::is_text(std::string_view name) {
  return std::get_if<formats::onnx::Text>(lookup(name)) != nullptr;
}

std::shared_ptr<const void> Node::remember(const std::function<std::shared_ptr<const void>()>& make) {
  static Mutex mutex;
  const std::scoped_lock lock(mutex);
  if (step_->memo == nullptr)
    step_->memo = std::make_shared<ScheduledNode::Memo>(ScheduledNode::Memo{make(), attribute_was_read_});
  attribute_was_read_ = step_->memo->attribute_was_read;
  return step_->memo->value;
}

std::int64_t Node::integer(std::string_view name, std::int64_t fallback) {
  return find<std::int64_t>(name).value_or(fallback);
}

float Node::real(std::string_view name, float fallback) { return find<float>(name).value_or(fallback); }

bool Node::flag(std::string_view name, bool fallback) {
  const std::int64_t value = integer(name, fallback ? 1 : 0);
  if (value != 0 && value != 1) fail("the attribute {:?} must be 0 or 1, not {}", name, value);
  return value == 1;
}

DType Node::element_type(std::string_view name, DType fallback) {
  const std::int64_t code = integer(name, 0);
  return code == 0 ? fallback : formats::onnx::element_type(code);
}

std::size_t Node::position_in(std::string_view name, std::initializer_list<std::string_view> options) {
  const std::string text = find<std::string>(name).value_or("");
  if (text.empty()) return 0;
  const auto* found = std::ranges::find(options, text);
  if (found == options.end())
    fail("{} {:?} is not supported; it may be {}", name, text, fmt::join(options, ", "));
  return found - options.begin();
}

std::optional<Shape> Node::find_list(std::string_view name, int moved, std::size_t index) {
  if (opset() < moved) return find<Shape>(name);
  return has_input(index) ? std::optional(integers(index)) : std::nullopt;
}

std::optional<graph::Extents> Node::find_extents(std::string_view name, int moved, std::size_t index) {
  if (opset() >= moved) return has_input(index) ? std::optional(extents(index)) : std::nullopt;
  const std::optional<Shape> list = find<Shape>(name);
  return list ? std::optional(graph::to_extents(*list)) : std::nullopt;
}

const ScheduledGraph& Node::subgraph(std::string_view name) {
  lookup(name);
  return step_->subgraph(name);
}

std::vector<Tensor> Node::lower_as(std::string_view op, Program& program, const Inputs& inputs) {
  std::vector<GraphValue> values(inputs.size());
  Node stand_in = *this;
  stand_in.inputs_.assign(inputs.size(), nullptr);
  stand_in.input_was_read_.resize(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i]) continue;
    values[i].tensor = *inputs[i];
    stand_in.inputs_[i] = &values[i];
  }
  std::vector<Tensor> results;
  std::ranges::transform(find_operator(op)->lower(stand_in, program).values, std::back_inserter(results),
                         &GraphValue::tensor);
  attribute_was_read_ = stand_in.attribute_was_read_;
  return results;
}

void Node::refuse_missing(std::string_view name) { fail("{:?} is required, but missing", name); }

void Node::check_all_read() const {
  for (std::size_t i = 0; i < attribute_was_read_.size(); ++i) {
    if (attribute_was_read_[i]) continue;
    fail("the attribute {:?} is not supported at opset {}", step_->node->attributes[i].name, opset());
  }
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    if (has_input(i) && !input_was_read_[i])
      fail("{} is not supported at opset {}", describe_input(i), opset());
  }
}

}  // namespace plait::nn::onnx
