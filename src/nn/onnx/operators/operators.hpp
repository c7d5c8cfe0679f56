// To add an operator, add a row to its family's table. docs/operators.md says how to update the list there.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "nn/onnx/node.hpp"

namespace plait::nn::onnx {

using Lowering = std::function<Results(Node& node, Program& program)>;

/// What becomes of an input that has a length.
enum class Lengths : std::uint8_t {
  /// The operator reads shapes as numbers, so the length must be fixed, or else the Host runs the node.
  refused,
  followed,
};
inline constexpr Lengths kFixed = Lengths::refused;
inline constexpr Lengths kOpen = Lengths::followed;

struct Operator {
  std::string_view name;  ///< It starts with the domain, unless that is the standard one.
  Lowering lower;
  Lengths lengths = kFixed;
  /// The inputs whose elements decide a shape.
  std::vector<std::size_t> needs{};
  /// Whether the size of its results depends on the data.
  bool reads_data = false;
};

using Operators = std::vector<Operator>;

/// `operators`, all of which follow lengths.
Operators all_open(Operators operators);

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
// Those of ai.onnx.ml.
Operators linear_model_operators();
Operators preprocessing_operators();
Operators tree_operators();

/// The operator called `name`, or null if it is not supported.
const Operator* find_operator(std::string_view name);

/// The supported operators by family, as the table in docs/operators.md.
std::string operator_table();

}  // namespace plait::nn::onnx
