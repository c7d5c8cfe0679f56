#include <algorithm>
#include <cmath>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "base/shape.hpp"
#include "nn/indexing.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/statistics.hpp"

namespace plait::nn::onnx {
namespace {

/// Reduces over the axes, and keeps them with extent 1.
using Formula = std::function<Tensor(Program&, const Tensor&, const Axes&)>;

/// `moved` is the opset that made the axes an input.
Lowering reduction(const Formula& formula, int moved = 18) {
  return [formula, moved](Node& node, Program& program) {
    const Tensor x = node.input(0);
    Axes axes = to_axes(node.find_list("axes", moved, 1).value_or(Shape()), x.rank());
    if (!node.flag("noop_with_empty_axes") && axes.empty()) axes = axis_range(0, x.rank());
    const Tensor wide = x.dtype() == DType::float16 ? widen(program, x) : x;
    Tensor y = as_type(program, formula(program, wide, axes), x.dtype());
    if (node.flag("keepdims", true)) return y;
    Shape kept;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) kept.push_back(x.dim(axis));
    }
    return y.reshape(kept);
  };
}

template <Reduction Kind>
Tensor plain(Program& program, const Tensor& x, const Axes& axes) {
  return reduce(program, Kind, x, axes, true);
}

Tensor sum(Program& program, const Tensor& x, const Axes& axes) {
  return plain<Reduction::sum>(program, x, axes);
}

Tensor as_float(Program& program, const Tensor& x) {
  return is_float(x.dtype()) ? x : as_type(program, x, DType::float64);
}

Tensor sum_square(Program& program, const Tensor& x, const Axes& axes) {
  return sum(program, mul(program, x, x), axes);
}

Tensor l1_norm(Program& program, const Tensor& x, const Axes& axes) {
  return sum(program, abs(program, x), axes);
}

Tensor l2_norm(Program& program, const Tensor& x, const Axes& axes) {
  return sqrt(program, sum_square(program, as_float(program, x), axes));
}

Tensor log_sum(Program& program, const Tensor& x, const Axes& axes) {
  return log(program, sum(program, as_float(program, x), axes));
}

Tensor log_sum_exp(Program& program, const Tensor& input, const Axes& axes) {
  const Tensor x = as_float(program, input);
  const Tensor peak = plain<Reduction::max>(program, x, axes);
  // Taking out the peak prevents overflow, but an infinite one would leave NaN.
  const Tensor shift = where(program, less(program, abs(program, peak), HUGE_VAL), peak, 0);
  return add(program, log_sum(program, exp(program, sub(program, x, shift)), axes), shift);
}

Lowering position_of(Tensor (*find)(Program&, const Tensor&, int, bool)) {
  return [find](Node& node, Program& program) {
    const Tensor x = node.input(0);
    const int axis = normalize_axis(node.integer("axis", 0), x.rank());
    const bool keep_dims = node.flag("keepdims", true);
    if (!node.flag("select_last_index")) return find(program, x, axis, keep_dims);
    return sub(program, graph::scalar_beside(x, extent_of(x, axis) - 1),
               find(program, graph::reverse(program, x, axis), axis, keep_dims));
  };
}

Tensor log_softmax(Program& program, const Tensor& input, int axis) {
  const Tensor logs = graph::apply(program, std::make_shared<ops::LogSoftmax>(axis), {widen(program, input)});
  return as_type(program, logs, input.dtype());
}

/// The input, and the axis to work along. Before opset 13, the axis and all that follow it counted as one.
std::pair<Tensor, int> read_lines(Node& node) {
  const Tensor x = node.input(0);
  const bool merges = node.opset() < 13;
  const int axis = normalize_axis(node.integer("axis", merges ? 1 : -1), x.rank());
  const std::int64_t length = element_count(splice(x.shape(), 0, axis, {}));
  return {merges && length != x.dim(axis) ? x.reshape(splice(x.shape(), axis, x.rank(), {length})) : x, axis};
}

Lowering normalizing(Tensor (*function)(Program&, const Tensor&, int)) {
  return [function](Node& node, Program& program) {
    const auto [x, axis] = read_lines(node);
    return function(program, x, axis).reshape(node.input(0).shape());
  };
}

Tensor hardmax(Node& node, Program& program) {
  const auto [x, axis] = read_lines(node);
  if (x.size() == 0) return node.input(0);
  const Tensor is_best =
      equal(program, argmax(program, x, axis, true), along(x, axis, node.graph().arange(x.dim(axis))));
  return cast(program, is_best, x.dtype()).reshape(node.input(0).shape());
}

/// The loss for log-probabilities [batch, classes, ...], with the labels and the classes' weights in inputs 1
/// and 2.
Tensor log_likelihood_loss(Node& node, Program& program, const Tensor& logs) {
  expect_least_rank("the input", logs, 2);
  const Tensor given = node.input(1);
  if (given.shape() != splice(logs.shape(), 1, 2, {}))
    fail("the labels {} do not suit the input {}", given.shape(), logs.shape());
  const auto ignored = node.find<std::int64_t>("ignore_index");
  const Tensor is_ignored =
      ignored ? equal(program, given, *ignored) : filled(node.graph(), DType::boolean, given.shape(), 0);
  const Tensor labels = where(program, is_ignored, 0, given);
  const Tensor picked = gather_elements(program, logs, labels.reshape(splice(logs.shape(), 1, 2, {1})), 1);
  const Tensor weights =
      node.has_input(2) ? gather(program, node.input(2), labels) : filled(node.graph(), logs.dtype(), {}, 1);
  Tensor losses =
      where(program, is_ignored, 0, mul(program, neg(program, picked.reshape(labels.shape())), weights));

  enum class Total : std::uint8_t { mean, sum, none };
  const auto total = node.choice<Total>("reduction", {"mean", "sum", "none"});
  if (total == Total::none) return losses;
  const auto sum_all = [&](const Tensor& x) {
    return reduce(program, Reduction::sum, widen(program, x).flatten(), {0});
  };
  const Tensor divisor = sum_all(where(program, is_ignored, 0, weights));
  return as_type(program, total == Total::sum ? sum_all(losses) : div(program, sum_all(losses), divisor),
                 logs.dtype());
}

Tensor likelihood_loss(Node& node, Program& program) {
  return log_likelihood_loss(node, program, node.input(0));
}

std::vector<Tensor> cross_entropy_loss(Node& node, Program& program) {
  const Tensor logs = log_softmax(program, node.input(0), 1);
  return {log_likelihood_loss(node, program, logs), logs};
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", position_of(argmax), kOpen},
      {"ArgMin", position_of(argmin), kOpen},
      {"Hardmax", hardmax},
      {"LogSoftmax", normalizing(log_softmax), kOpen},
      {"NegativeLogLikelihoodLoss", likelihood_loss},
      {"ReduceL1", reduction(l1_norm), kOpen, {1}},
      {"ReduceL2", reduction(l2_norm), kOpen, {1}},
      {"ReduceLogSum", reduction(log_sum), kOpen, {1}},
      {"ReduceLogSumExp", reduction(log_sum_exp), kOpen, {1}},
      {"ReduceMax", reduction(plain<Reduction::max>), kOpen, {1}},
      {"ReduceMean", reduction(plain<Reduction::mean>), kOpen, {1}},
      {"ReduceMin", reduction(plain<Reduction::min>), kOpen, {1}},
      {"ReduceProd", reduction(plain<Reduction::product>), kOpen, {1}},
      {"ReduceSum", reduction(sum, 13), kOpen, {1}},
      {"ReduceSumSquare", reduction(sum_square), kOpen, {1}},
      {"Softmax", normalizing(softmax), kOpen},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
  };
}

}  // namespace plait::nn::onnx
