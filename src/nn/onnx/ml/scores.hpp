// What the operators of ai.onnx.ml share: their input, their attributes, and the way from scores to labels.
// Where the standard is vague they follow ONNX Runtime, which the converters are tested against.
#pragma once

#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {

/// The node's input as [rows, features], in its own type. A vector is one row.
Tensor feature_rows(Node& node);

/// The attribute `name`, which is a list, a tensor or text, as a vector. An empty list counts as absent.
std::optional<Array> find_vector(Node& node, std::string_view name);
/// Refuses an attribute that is absent.
Array get_vector(Node& node, std::string_view name);
/// The first of `names` that the node has.
Array get_vector(Node& node, std::initializer_list<std::string_view> names);
/// The attribute `name`, as a matrix of that many rows and columns.
Array get_matrix(Node& node, std::string_view name, std::int64_t rows, std::int64_t columns);

/// The labels of the classes, as int64.
Array class_labels(Node& node);

enum class Transform : std::uint8_t { none, logistic, softmax, softmax_zero };
Transform post_transform(Node& node);

/// Transforms a regressor's [rows, targets]. As in ONNX Runtime, one target is left as it is.
Tensor transformed(Program& program, const Tensor& scores, Transform transform);

/// Both classes' scores from the second's, which is [rows, 1]. They add up to 1 if it `is_probability`, or
/// else to 0.
Tensor both_scores(Program& program, const Tensor& second, bool is_probability);

/// The label of each row's greatest score.
Tensor best_labels(Node& node, Program& program, const Tensor& scores);

}  // namespace plait::nn::onnx
