// Operators that read or write at positions given as data, and those that mask by position.
#include "nn/indexing.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/lengths.hpp"

namespace plait::nn::onnx {
namespace {

int read_axis(Node& node, std::int64_t fallback) {
  return normalize_axis(node.integer("axis", fallback), node.input(0).rank());
}

std::optional<Reduction> read_scatter_reduction(Node& node) {
  constexpr std::array<std::optional<Reduction>, 6> kReductions = {
      std::nullopt, Reduction::sum, Reduction::product, Reduction::max, Reduction::min, Reduction::mean};
  return kReductions.at(node.choice<std::size_t>("reduction", {"none", "add", "mul", "max", "min", "mean"}));
}

Tensor take_elements(Node& node, Program& program) {
  return gather_elements(program, node.input(0), node.input(1), read_axis(node, 0));
}

Tensor take_parts(Node& node, Program& program) {
  const int batch_axes = normalize_axis(node.integer("batch_dims", 0), node.input(1).rank());
  return gather_parts(node.graph(), program, node.input(0), node.input(1), batch_axes);
}

Tensor put_elements(Node& node, Program& program) {
  return scatter_elements(program, node.input(0), node.input(1), node.input(2), read_axis(node, 0),
                          read_scatter_reduction(node));
}

Tensor put_parts(Node& node, Program& program) {
  return scatter_parts(node.graph(), program, node.input(0), node.input(1), node.input(2),
                       read_scatter_reduction(node));
}

Tensor tensor_scatter(Node& node, Program& program) {
  const Tensor cache = node.input(0);
  const Tensor starts =
      node.optional_input(2).value_or(filled(node.graph(), DType::int64, {cache.dim(0)}, 0));
  return scatter_runs(node.graph(), program, cache, node.input(1), read_axis(node, -2), starts,
                      node.choice<int>("mode", {"linear", "circular"}) == 1);
}

std::vector<Tensor> take_top_k(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const int axis = read_axis(node, -1);
  const Extents count = node.opset() < 10 ? Extents{node.get<std::int64_t>("k")} : node.extents(1);
  if (count.size() != 1) fail("k must be a scalar, but its shape is {}", node.input(1).shape());
  node.ignore("sorted");
  const auto [values, indices] = graph::top_k(program, x, count[0], axis, node.flag("largest", true));
  return {values, indices};
}

Lowering cumulative(Reduction reduction) {
  return [reduction](Node& node, Program& program) {
    Tensor x = node.input(0);
    const int axis = normalize_axis(node.whole_number(1), x.rank());
    const bool reverse = node.flag("reverse");
    if (reverse) x = graph::reverse(program, x, axis);
    const bool adds = reduction == Reduction::sum;
    if (node.flag("exclusive"))
      x = graph::slice(program, pad_axis(x, axis, 1, 0, adds ? 0 : 1), axis, 0, extent_of(x, axis));
    const Tensor y = adds ? cumsum(program, x, axis) : cumprod(program, x, axis);
    return reverse ? graph::reverse(program, y, axis) : y;
  };
}

/// Each round doubles the number of elements in each sum. No single shift could keep all prefixes in range.
Tensor cumulative_log_sum_exp(Node& node, Program& program) {
  const int axis = read_axis(node, 0);
  Tensor y = widen(program, node.input(0));
  for (std::int64_t shift = 1; shift < y.dim(axis); shift *= 2) {
    const Tensor earlier = pad_axis(y.slice(axis, 0, y.dim(axis) - shift), axis, shift, 0, -HUGE_VAL);
    const Tensor high = maximum(program, y, earlier);
    const Tensor low = minimum(program, y, earlier);
    const Tensor gap =
        where(program, equal(program, low, high), 0, sub(program, low, high));  // both may be infinite
    y = add(program, high, log_one_plus(program, exp(program, gap)));
  }
  return as_type(program, y, node.input(0).dtype());
}

Tensor reverse_sequence(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const Axes axes = to_axes({node.integer("batch_axis", 1), node.integer("time_axis", 0)}, x.rank());
  const Tensor lengths = graph::apply(program, std::make_shared<ops::CheckLengths>(x.dim(axes[1])),
                                      {along(x, axes[0], node.input(1))});
  const Tensor times = on_axis(node.graph().arange(x.dim(axes[1])), axes[1], x.rank());
  const Tensor mirrored = sub(program, sub(program, lengths, 1), times);
  const Tensor sources = where(program, less(program, times, lengths), mirrored, times);
  return take_along_axis(program, x, sources.broadcast_to(x.shape()), axes[1]);
}

Tensor one_hot(Node& node, Program& program) {
  const Tensor given = as_type(program, node.input(0), DType::int64);
  const auto depth = convert<std::int64_t>(node.number(1));
  const Tensor values = node.input(2);
  if (depth < 1) fail("the depth must be at least 1, not {}", depth);
  if (values.size() != 2) fail("the values must be a pair, but their shape is {}", values.shape());
  const int axis = normalize_axis(node.integer("axis", -1), given.rank() + 1);
  const Tensor indices = where(program, less(program, given, 0), add(program, given, depth), given);
  const Tensor is_hot = equal(program, indices.reshape(splice(given.shape(), axis, axis, {1})),
                              on_axis(node.graph().arange(depth), axis, given.rank() + 1));
  return where(program, is_hot, values.flatten()[1], values.flatten()[0]);
}

/// For each element of the matrices in `x`, how far it lies above the main diagonal.
Tensor diagonals(Program& program, const Tensor& x) {
  expect_least_rank("the input", x, 2);
  return sub(program, positions_along(program, x, -1), on_axis(positions_along(program, x, -2), 0, 2));
}

Tensor triangle(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const Tensor above = diagonals(program, x);
  const Operand k = node.has_input(1) ? Operand(node.input(1).reshape({})) : Operand(0);
  const bool upper = node.flag("upper", true);
  return where(program, upper ? less_equal(program, k, above) : less_equal(program, above, k), x, 0);
}

Tensor eye_like(Node& node, Program& program) {
  const Tensor x = node.input(0);
  expect_rank("the input", x, 2);
  const Tensor is_one = equal(program, diagonals(program, x), node.integer("k", 0));
  return as_type(program, is_one, node.element_type("dtype", x.dtype()));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"CumProd", cumulative(Reduction::product), kOpen, {1}},
      {"CumSum", cumulative(Reduction::sum), kOpen, {1}},
      {"EyeLike", eye_like, kOpen},
      {"GatherElements", take_elements, kOpen},
      {"GatherND", take_parts, kOpen},
      {"LogCumSumExp", cumulative_log_sum_exp},
      {"OneHot", one_hot, kOpen, {1}},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", put_elements},
      {"ScatterElements", put_elements},
      {"ScatterND", put_parts, kOpen},
      {"TensorScatter", tensor_scatter},
      {"TopK", take_top_k, kOpen, {1}},
      {"Trilu", triangle, kOpen},
  };
}

}  // namespace plait::nn::onnx
