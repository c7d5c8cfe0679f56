#include <algorithm>
#include <cmath>

#include "base/element.hpp"
#include "base/shape.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators.hpp"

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
    return sub(program, x.dim(axis) - 1, find(program, x.flip(axis), axis, keep_dims));
  };
}

Tensor log_softmax(Program& program, const Tensor& input, int axis) {
  const Tensor x = widen(program, input);
  const Tensor shifted = sub(program, x, plain<Reduction::max>(program, x, {axis}));
  return as_type(program, sub(program, shifted, log_sum(program, exp(program, shifted), {axis})),
                 input.dtype());
}

/// Before opset 13, the axis and all that follow it counted as one.
Lowering normalizing(Tensor (*function)(Program&, const Tensor&, int)) {
  return [function](Node& node, Program& program) {
    const Tensor x = node.input(0);
    const bool merges = node.opset() < 13;
    const int axis = normalize_axis(node.integer("axis", merges ? 1 : -1), x.rank());
    const std::int64_t length = element_count(splice(x.shape(), 0, axis, {}));
    if (!merges || length == x.dim(axis)) return function(program, x, axis);
    return function(program, x.reshape(splice(x.shape(), axis, x.rank(), {length})), axis).reshape(x.shape());
  };
}

}  // namespace

Operators reduction_operators() {
  return {
      {"ArgMax", position_of(argmax)},
      {"ArgMin", position_of(argmin)},
      {"LogSoftmax", normalizing(log_softmax)},
      {"ReduceL1", reduction(l1_norm)},
      {"ReduceL2", reduction(l2_norm)},
      {"ReduceLogSum", reduction(log_sum)},
      {"ReduceLogSumExp", reduction(log_sum_exp)},
      {"ReduceMax", reduction(plain<Reduction::max>)},
      {"ReduceMean", reduction(plain<Reduction::mean>)},
      {"ReduceMin", reduction(plain<Reduction::min>)},
      {"ReduceProd", reduction(plain<Reduction::product>)},
      {"ReduceSum", reduction(sum, 13)},
      {"ReduceSumSquare", reduction(sum_square)},
      {"Softmax", normalizing(softmax)},
  };
}

}  // namespace plait::nn::onnx
