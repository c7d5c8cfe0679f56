// To add an operator, add a row to its family's table, and its name to docs/operators.md.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "nn/onnx/node.hpp"

namespace plait::nn::onnx {

/// A node's outputs, from the first. A model that reads a later one is refused.
struct Results {
  // NOLINTBEGIN(google-explicit-constructor): an operator returns whichever suits it
  Results(Tensor tensor) : values{{std::move(tensor)}} {}
  Results(Value value) : values{std::move(value)} {}
  Results(const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) values.push_back({tensor});
  }
  // NOLINTEND(google-explicit-constructor)

  std::vector<Value> values;
};

using Lowering = std::function<Results(Node& node, Program& program)>;

struct Operator {
  std::string_view name;
  Lowering lower;
};

using Operators = std::vector<Operator>;

Operators activation_operators();
Operators arithmetic_operators();
Operators constant_operators();
Operators indexing_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators product_operators();
Operators reduction_operators();
Operators reshaping_operators();
Operators resize_operators();
Operators slicing_operators();

/// The standard operator called `name`, or null if it is not supported.
const Operator* find_operator(std::string_view name);

/// The names of the supported operators, sorted.
std::vector<std::string_view> operator_names();

}  // namespace plait::nn::onnx
