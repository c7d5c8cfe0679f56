#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx.hpp"
#include "plait/plait.hpp"

namespace plait::nn::onnx {

/// What a name in the graph stands for.
struct Value {
  /// Margins round each axis of `inner`.
  struct Padding {
    Tensor inner;
    Shape before;
    Shape after;
  };

  Tensor tensor;
  /// Set if the tensor is another with zeros round its spatial axes, which a convolution can supply itself.
  std::optional<Padding> zero_padding{};
};

/// A shape depends on the elements of these inputs of the Graph.
class NeedsValues : public Error {
 public:
  NeedsValues(const std::string& message, std::set<std::string> inputs)
      : Error(message), inputs_(std::move(inputs)) {}
  const std::set<std::string>& inputs() const { return inputs_; }

 private:
  std::set<std::string> inputs_;
};

/// One node, as its operator sees it. Whatever is missing or of the wrong kind is refused. It records what
/// has been read, so that an attribute or input that the operator does not know cannot be ignored.
class Node {
 public:
  /// An input that is left out is null.
  Node(const formats::onnx::Node& definition, int opset, Graph& graph, std::vector<const Value*> inputs);

  int opset() const { return opset_; }
  Graph& graph() const { return *graph_; }
  Tensor constant(const Array& value) const { return graph_->constant(value); }
  std::size_t output_count() const { return definition_->outputs.size(); }

  // Inputs.

  bool has_input(std::size_t index) const { return index < inputs_.size() && inputs_[index] != nullptr; }
  const Value& value(std::size_t index);
  const Tensor& input(std::size_t index) { return value(index).tensor; }
  std::optional<Tensor> optional_input(std::size_t index);
  /// At least one.
  std::vector<Tensor> all_inputs();

  // The elements of inputs, now. If they depend on the network's inputs, these throw NeedsValues.

  Shape integers(std::size_t index);
  std::vector<double> numbers(std::size_t index);
  double number(std::size_t index);
  std::int64_t whole_number(std::size_t index);
  /// Empty unless the input is one element that depends on no input. Never throws NeedsValues.
  std::optional<double> number_if_known(std::size_t index);

  // Attributes. T is std::int64_t, float, std::string, Array, Shape or std::vector<float>.

  template <class T>
  std::optional<T> find(std::string_view name);
  template <class T>
  T get(std::string_view name) {
    return required(name, find<T>(name));
  }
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
  Shape get_list(std::string_view name, int moved, std::size_t index) {
    return required(name, find_list(name, moved, index));
  }

  void check_all_read() const;

 private:
  template <class T>
  static T required(std::string_view name, std::optional<T> value) {
    if (!value) refuse_missing(name);
    return std::move(*value);
  }
  [[noreturn]] static void refuse_missing(std::string_view name);

  const formats::onnx::Attribute::Value* lookup(std::string_view name);
  std::size_t position_in(std::string_view name, std::initializer_list<std::string_view> options);
  Array elements(std::size_t index);
  std::string describe_input(std::size_t index) const;

  const formats::onnx::Node* definition_;
  int opset_;
  Graph* graph_;
  std::vector<const Value*> inputs_;
  std::vector<bool> input_was_read_;
  std::vector<bool> attribute_was_read_;
};

}  // namespace plait::nn::onnx
