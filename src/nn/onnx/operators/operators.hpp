// To add an operator, add a row to its family's table. docs/operators.md says how to update the list there.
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
  Results(GraphValue value) : values{std::move(value)} {}
  Results(std::vector<GraphValue> all) : values(std::move(all)) {}
  Results(const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) values.push_back({tensor});
  }
  // NOLINTEND(google-explicit-constructor)

  std::vector<GraphValue> values;
};

using Lowering = std::function<Results(Node& node, Program& program)>;

struct Operator {
  std::string_view name;  ///< It starts with the domain, unless that is the standard one.
  Lowering lower;
  /// Whether the size of its results depends on the data, so that it always runs between plans.
  bool reads_data = false;
};

using Operators = std::vector<Operator>;

Operators activation_operators();
Operators arithmetic_operators();
Operators attention_operators();
Operators constant_operators();
Operators control_operators();
Operators indexing_operators();
Operators normalization_operators();
Operators pooling_operators();
Operators product_operators();
Operators quantization_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators reshaping_operators();
Operators resize_operators();
Operators sampling_operators();
Operators selection_operators();
Operators sequence_operators();
Operators signal_operators();
Operators slicing_operators();
Operators streaming_operators();

/// The operator called `name`, or null if it is not supported.
const Operator* find_operator(std::string_view name);

/// The supported operators by family, as the table in docs/operators.md.
std::string operator_table();

}  // namespace plait::nn::onnx
