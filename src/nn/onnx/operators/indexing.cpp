// Operators that read or write at positions given as data, and those that mask by position.
#include "nn/indexing.hpp"

#include <cmath>

#include "base/fail.hpp"
#include "graph/private_ops.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/lengths.hpp"

namespace plait::nn::onnx {
namespace {

int read_axis(Node& node, std::int64_t fallback) {
  return normalize_axis(node.integer("axis", fallback), node.input(0).rank());
}

using Scatter = std::function<Tensor(const Tensor& data, const Tensor& updates, Combine combine)>;

/// The mean of each element and its updates. That of integers is rounded down.
Tensor scatter_mean(Node& node, Program& program, const Scatter& scatter) {
  const DType dtype = node.input(0).dtype();
  if (dtype == DType::boolean) fail("the mean of booleans is not defined");
  DType wide = is_float(dtype) ? DType::float64 : DType::int64;
  if (dtype == DType::uint64) wide = dtype;
  const Tensor data = as_type(program, node.input(0), wide);
  const Tensor updates = as_type(program, node.input(2), wide);
  const auto ones = [&](const Tensor& x) { return filled(node.graph(), wide, x.shape(), 1); };
  const Tensor sums = scatter(data, updates, ops::Function::add);
  const Tensor counts = scatter(ones(data), ones(updates), ops::Function::add);
  Tensor mean = div(program, sums, counts);
  if (is_integer(dtype))
    mean = sub(program, mean, cast(program, less(program, rem(program, sums, counts), 0), wide));
  return as_type(program, mean, dtype);
}

Tensor scatter_with_reduction(Node& node, Program& program, const Scatter& scatter) {
  using ops::Function;
  constexpr std::array<Combine, 5> kCombines = {std::nullopt, Function::add, Function::mul, Function::maximum,
                                                Function::minimum};
  const auto choice = node.choice<std::size_t>("reduction", {"none", "add", "mul", "max", "min", "mean"});
  if (choice == kCombines.size()) return scatter_mean(node, program, scatter);
  return scatter(node.input(0), node.input(2), kCombines.at(choice));
}

Tensor take_elements(Node& node, Program& program) {
  return gather_elements(node.graph(), program, node.input(0), node.input(1), read_axis(node, 0));
}

Tensor take_parts(Node& node, Program& program) {
  const int batch_axes = normalize_axis(node.integer("batch_dims", 0), node.input(1).rank());
  return gather_parts(node.graph(), program, node.input(0), node.input(1), batch_axes);
}

Tensor put_elements(Node& node, Program& program) {
  return scatter_with_reduction(node, program,
                                [&](const Tensor& data, const Tensor& updates, Combine combine) {
                                  return scatter_elements(node.graph(), program, data, node.input(1), updates,
                                                          read_axis(node, 0), combine);
                                });
}

Tensor put_parts(Node& node, Program& program) {
  return scatter_with_reduction(
      node, program, [&](const Tensor& data, const Tensor& updates, Combine combine) {
        return scatter_parts(node.graph(), program, data, node.input(1), updates, combine);
      });
}

Tensor tensor_scatter(Node& node, Program& program) {
  const Tensor cache = node.input(0);
  const Tensor starts =
      node.optional_input(2).value_or(filled(node.graph(), DType::int64, {cache.dim(0)}, 0));
  return scatter_runs(node.graph(), program, cache, node.input(1), read_axis(node, -2), starts,
                      node.choice<int>("mode", {"linear", "circular"}) == 1);
}

std::vector<Tensor> top_k(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const int axis = read_axis(node, -1);
  const std::int64_t count = node.opset() < 10 ? node.get<std::int64_t>("k") : node.whole_number(1);
  node.ignore("sorted");
  const Tensor positions = graph::top_positions(program, x, axis, count, node.flag("largest", true));
  return {gather_elements(node.graph(), program, x, positions, axis), positions};
}

Lowering cumulative(Reduction reduction) {
  return [reduction](Node& node, Program& program) {
    Tensor x = node.input(0);
    const int axis = normalize_axis(node.whole_number(1), x.rank());
    const bool reverse = node.flag("reverse");
    if (reverse) x = x.flip(axis);
    if (node.flag("exclusive")) {
      const Tensor start = filled(node.graph(), x.dtype(), {}, reduction == Reduction::sum ? 0 : 1);
      x = pad_axis(x, axis, 1, 0, start).slice(axis, 0, x.dim(axis));
    }
    const Tensor y = graph::accumulate(program, reduction, x, axis);
    return reverse ? y.flip(axis) : y;
  };
}

/// Each round doubles the stretch that an element sums up. No one shift could keep all prefixes in range.
Tensor cumulative_log_sum_exp(Node& node, Program& program) {
  const int axis = read_axis(node, 0);
  Tensor y = widen(program, node.input(0));
  for (std::int64_t stretch = 1; stretch < y.dim(axis); stretch *= 2) {
    const Tensor nothing = filled(node.graph(), y.dtype(), {}, -HUGE_VAL);
    const Tensor earlier = pad_axis(y.slice(axis, 0, y.dim(axis) - stretch), axis, stretch, 0, nothing);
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
  const Tensor times = on_axis(iota(node.graph(), x.dim(axes[1])), axes[1], x.rank());
  const Tensor mirrored = sub(program, sub(program, lengths, 1), times);
  const Tensor sources = where(program, less(program, times, lengths), mirrored, times);
  return gather_elements(node.graph(), program, x, sources.broadcast_to(x.shape()), axes[1]);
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
                              on_axis(iota(node.graph(), depth), axis, given.rank() + 1));
  return where(program, is_hot, values.flatten()[1], values.flatten()[0]);
}

/// For each element of the matrices in `x`, how far it lies above the main diagonal.
Tensor diagonals(Node& node, Program& program, const Tensor& x) {
  expect_least_rank("the input", x, 2);
  return sub(program, iota(node.graph(), x.dim(-1)), on_axis(iota(node.graph(), x.dim(-2)), 0, 2));
}

Tensor triangle(Node& node, Program& program) {
  const Tensor x = node.input(0);
  const Tensor above = diagonals(node, program, x);
  const Operand k = node.has_input(1) ? Operand(node.input(1).reshape({})) : Operand(0);
  const bool upper = node.flag("upper", true);
  return where(program, upper ? less_equal(program, k, above) : less_equal(program, above, k), x, 0);
}

Tensor eye_like(Node& node, Program& program) {
  const Tensor x = node.input(0);
  expect_rank("the input", x, 2);
  const Tensor is_one = equal(program, diagonals(node, program, x), node.integer("k", 0));
  return as_type(program, is_one, node.element_type("dtype", x.dtype()));
}

}  // namespace

Operators indexing_operators() {
  return {
      {"CumProd", cumulative(Reduction::product)},
      {"CumSum", cumulative(Reduction::sum)},
      {"EyeLike", eye_like},
      {"GatherElements", take_elements},
      {"GatherND", take_parts},
      {"LogCumSumExp", cumulative_log_sum_exp},
      {"OneHot", one_hot},
      {"ReverseSequence", reverse_sequence},
      {"Scatter", put_elements},
      {"ScatterElements", put_elements},
      {"ScatterND", put_parts},
      {"TensorScatter", tensor_scatter},
      {"TopK", top_k},
      {"Trilu", triangle},
  };
}

}  // namespace plait::nn::onnx
