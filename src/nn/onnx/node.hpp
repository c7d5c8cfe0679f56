#pragma once

#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/lengths/extent.hpp"
#include "nn/network.hpp"
#include "nn/onnx/scope.hpp"

namespace plait::nn::onnx {

/// One node, as its operator sees it. Whatever is missing or of the wrong kind is refused. It records what
/// has been read, so that an attribute or input that the operator does not know cannot be ignored.
class Node {
 public:
  Node(const ScheduledNode& step, Scope& scope);

  int opset() const { return scope_->opset(); }
  Graph& graph() const { return scope_->graph(); }
  bool serves_one_run() const { return scope_->purpose() == Scope::Purpose::one_run; }
  Scope& scope() const { return *scope_; }
  bool may_make_lengths() const { return scope_->purpose() == Scope::Purpose::whole; }
  std::int64_t& copies() { return scope_->copies(); }
  Tensor constant(const Array& value) const { return graph().constant(value); }
  std::size_t output_count() const { return step_->outputs.size(); }
  /// Whether something reads the output.
  bool is_wanted(std::size_t index) const { return index < output_count() && step_->outputs[index]; }

  // Inputs.

  std::size_t input_count() const { return inputs_.size(); }
  bool has_input(std::size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  bool reads_text() const { return step_->reads_text; }
  const GraphValue& value(std::size_t index);
  const Tensor& input(std::size_t index);
  const std::vector<Tensor>& sequence(std::size_t index);
  std::optional<Tensor> optional_input(std::size_t index);
  /// The inputs from `first` on, of which there must be at least one.
  std::vector<Tensor> all_inputs(std::size_t first = 0);

  /// What keeps the elements of these inputs, which are short lists if they are there, from being known.
  std::optional<Obstacle> obstacle_to(std::span<const std::size_t> indices);
  /// Whether an input takes much work to compute, and so is data rather than a part of a shape.
  bool is_data(std::size_t index);
  /// An Obstacle that only the Host gets round.
  Obstacle leave_to_host(std::string_view reason) const;

  // These give the elements of an input to which there is no Obstacle. All but the first give up on lengths.

  graph::Extents extents(std::size_t index);
  Shape integers(std::size_t index);
  std::vector<double> numbers(std::size_t index);
  double number(std::size_t index);
  std::int64_t whole_number(std::size_t index);
  /// The result is empty unless the input is one element that depends on no input.
  std::optional<double> number_if_known(std::size_t index);

  // Attributes. T is std::int64_t, float, std::string, Array, or a vector of any but the last.

  template <class T>
  std::optional<T> find(std::string_view name);
  template <class T>
  T get(std::string_view name) {
    return required(name, find<T>(name));
  }
  /// A tensor, a list of numbers, or the codes of strings.
  std::optional<Array> find_elements(std::string_view name);
  bool is_text(std::string_view name);
  std::int64_t integer(std::string_view name, std::int64_t fallback);
  float real(std::string_view name, float fallback);
  bool flag(std::string_view name, bool fallback = false);
  /// An attribute that is a TensorProto.DataType code, where 0 means none.
  DType element_type(std::string_view name, DType fallback);
  /// The enumerator at the position of the attribute's text in `options`, of which the first is the default.
  template <class Enum>
  Enum choice(std::string_view name, std::initializer_list<std::string_view> options) {
    return static_cast<Enum>(position_in(name, options));
  }
  /// Accepts an attribute that has no bearing on the results.
  void ignore(std::string_view name) { lookup(name); }

  /// A list that was the attribute `name` until opset `moved`, which made it input `index`.
  std::optional<Shape> find_list(std::string_view name, int moved, std::size_t index);
  std::optional<graph::Extents> find_extents(std::string_view name, int moved, std::size_t index);
  graph::Extents get_extents(std::string_view name, int moved, std::size_t index) {
    return required(name, find_extents(name, moved, index));
  }
  Shape get_list(std::string_view name, int moved, std::size_t index) {
    return required(name, find_list(name, moved, index));
  }

  /// What `make` builds from the attributes and the inputs' types. All the plans of a model share it.
  template <class T, class Make>
  std::shared_ptr<const T> once(const Make& make) {
    return std::static_pointer_cast<const T>(remember(make));
  }

  // Other nodes.

  /// The graph in the attribute `name`.
  const ScheduledGraph& subgraph(std::string_view name);
  Results lower(const ScheduledGraph& subgraph, Program& program, const std::vector<GraphValue>& arguments) {
    return scope_->lower(subgraph, program, arguments);
  }
  using Inputs = std::vector<std::optional<Tensor>>;
  /// The results of the operator `op` on `inputs`, with this node's attributes.
  std::vector<Tensor> lower_as(std::string_view op, Program& program, const Inputs& inputs);

  void check_all_read() const;

 private:
  template <class T>
  static T required(std::string_view name, std::optional<T> value) {
    if (!value) refuse_missing(name);
    return std::move(*value);
  }
  [[noreturn]] static void refuse_missing(std::string_view name);

  std::shared_ptr<const void> remember(const std::function<std::shared_ptr<const void>()>& make);
  const formats::onnx::Attribute::Variant* lookup(std::string_view name);
  std::size_t position_in(std::string_view name, std::initializer_list<std::string_view> options);
  std::optional<Obstacle> obstacle_to(std::size_t index);
  Array elements(std::size_t index);
  std::string describe_input(std::size_t index) const;

  const ScheduledNode* step_;
  Scope* scope_;
  std::vector<const GraphValue*> inputs_;  // null for one that is left out
  std::vector<bool> input_was_read_;
  std::vector<bool> attribute_was_read_;
};

}  // namespace plait::nn::onnx
