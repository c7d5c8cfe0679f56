#include "nn/onnx/ml/scores.hpp"

#include <ranges>

#include "base/element.hpp"
#include "base/fail.hpp"

namespace plait::nn::onnx {

Tensor feature_rows(Node& node) {
  const Tensor& x = node.input(0);
  if (x.rank() == 1) return x.reshape({1, x.dim(0)});
  expect_rank("its input", x, 2);
  return x;
}

std::optional<Array> find_vector(Node& node, std::string_view name) {
  const std::optional<Array> array = node.find_elements(name);
  return array && array->size() > 0 ? std::optional(array->reshape({array->size()})) : std::nullopt;
}

Array get_vector(Node& node, std::string_view name) {
  return get_vector(node, std::initializer_list<std::string_view>{name});
}

Array get_vector(Node& node, std::initializer_list<std::string_view> names) {
  std::optional<Array> found;
  for (const std::string_view name : names) {
    const std::optional<Array> array = find_vector(node, name);
    if (array && found) fail("it may have only one of {}", fmt::join(names, ", "));
    if (array) found = array;
  }
  if (!found) fail("{} is required, but missing", fmt::join(names, " or "));
  return *found;
}

Array get_matrix(Node& node, std::string_view name, std::int64_t rows, std::int64_t columns) {
  const Array values = get_vector(node, name);
  if (rows < 1 || values.size() % rows != 0 || values.size() / rows != columns)
    fail("its {} has {} numbers, but needs {} rows of {}", name, values.size(), rows, columns);
  return values.reshape({rows, columns});
}

Array class_labels(Node& node) {
  Array labels = get_vector(node, {"classlabels_ints", "classlabels_int64s", "classlabels_strings"});
  if (labels.dtype() != DType::int64) fail("its labels must be integers or strings");
  return labels;
}

Transform post_transform(Node& node) {
  return node.choice<Transform>("post_transform", {"NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"});
}

Tensor transformed(Program& program, const Tensor& scores, Transform transform) {
  if (transform == Transform::none || scores.dim(1) == 1) return scores;
  if (transform == Transform::logistic) return sigmoid(program, scores);
  if (transform == Transform::softmax) return softmax(program, scores, 1);
  constexpr double kZero = 1e-7;
  return softmax(program, where(program, less_equal(program, abs(program, scores), kZero), -HUGE_VAL, scores),
                 1);
}

Tensor both_scores(Program& program, const Tensor& second, bool is_probability) {
  return concat({is_probability ? sub(program, 1, second) : neg(program, second), second}, 1);
}

Tensor best_labels(Node& node, Program& program, const Tensor& scores) {
  const Array labels = class_labels(node);
  if (labels.size() != scores.dim(1)) fail("it has {} labels for {} scores", labels.size(), scores.dim(1));
  const Tensor best = argmax(program, scores, 1);
  const Shape numbers = to_vector<std::int64_t>(labels);
  const bool are_positions = std::ranges::equal(numbers, std::views::iota(std::int64_t{0}, labels.size()));
  return are_positions ? best : gather(program, node.constant(labels), best);
}

}  // namespace plait::nn::onnx
