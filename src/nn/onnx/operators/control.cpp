// Branches and loops, as statements of the program. Those that cannot be are left to the Host.
#include <algorithm>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "graph/budget.hpp"
#include "graph/placed_variable.hpp"
#include "nn/layers.hpp"
#include "nn/loop.hpp"
#include "nn/onnx/operators/operators.hpp"

namespace plait::nn::onnx {
namespace {

bool have_one_type(const GraphValue& a, const GraphValue& b) {
  return !a.sequence && !b.sequence && a.tensor.dtype() == b.tensor.dtype() &&
         a.tensor.shape() == b.tensor.shape() && !has_lengths(a.tensor) && !has_lengths(b.tensor);
}

/// A graph that may never run need not make sense for these shapes. If it does run, the Host reports the
/// fault.
Results try_lowering(Node& node, const ScheduledGraph& subgraph, Program& program,
                     const std::vector<GraphValue>& arguments = {}) {
  try {
    return node.lower(subgraph, program, arguments);
  } catch (const InputError&) {
    return node.leave_to_host("its body cannot be compiled for these shapes");
  }
}

/// The variable that each branch sets to its own result. Extents that differ become a length.
Tensor join_results(Node& node, const std::array<Tensor, 2>& results, std::array<Program, 2>& branches,
                    Program& after) {
  Shape capacities(results[0].rank());
  std::ranges::transform(results[0].shape(), results[1].shape(), capacities.begin(), std::ranges::max);
  const Tensor variable = graph::placed_variable(node.graph(), results[0].dtype(), capacities);
  for (std::size_t i = 0; i < 2; ++i)
    copy(branches.at(i), graph::at_capacity(results.at(i)),
         graph::with_extents(variable, graph::to_extents(results.at(i).shape())));

  Extents extents = extents_of(results[0]);
  for (int axis = 0; axis < variable.rank(); ++axis) {
    if (extents[axis] == extent_of(results[1], axis)) continue;
    const Tensor length = graph::placed_variable(node.graph(), DType::int64, {});
    for (std::size_t i = 0; i < 2; ++i) copy(branches.at(i), length_of(results.at(i), axis), length);
    extents[axis] = graph::add_length(graph::snapshot(after, length), capacities[axis]);
  }
  return graph::with_extents(variable, extents);
}

/// Lowers both branches into one program, if their results agree in type and shape. Where the data choose the
/// branch, the same rank is enough.
std::optional<std::vector<Tensor>> both_branches(Node& node, Program& program, const ScheduledGraph& yes,
                                                 const ScheduledGraph& no) {
  std::array<Program, 2> branches;
  const Results first = try_lowering(node, yes, branches[0]);
  if (first.obstacle) return std::nullopt;
  const Results second = try_lowering(node, no, branches[1]);
  const bool may_differ = node.may_make_lengths() && node.is_data(0);
  const auto can_join = [&](const GraphValue& a, const GraphValue& b) {
    return !a.sequence && !b.sequence && a.tensor.dtype() == b.tensor.dtype() &&
           (may_differ ? a.tensor.rank() == b.tensor.rank() : extents_of(a.tensor) == extents_of(b.tensor));
  };
  if (second.obstacle || !std::ranges::equal(first.values, second.values, can_join)) return std::nullopt;

  Program after;
  std::vector<Tensor> results;
  results.reserve(first.values.size());
  for (std::size_t i = 0; i < first.values.size(); ++i)
    results.push_back(join_results(node, {first.values[i].tensor, second.values[i].tensor}, branches, after));
  if_else(program, node.input(0), branches[0], branches[1]);
  append(program, after);
  return results;
}

Results branch(Node& node, Program& program) {
  const ScheduledGraph& yes = node.subgraph("then_branch");
  const ScheduledGraph& no = node.subgraph("else_branch");
  if (!node.number_if_known(0)) {
    if (const auto results = both_branches(node, program, yes, no)) return *results;
    if (const auto obstacle = node.obstacle_to(std::array<std::size_t, 1>{0})) return *obstacle;
  }
  return node.lower(node.number(0) != 0 ? yes : no, program, {});
}

/// Whether a body's `results`, which begin with its `carried` values, have the same shapes in every turn.
bool keep_shapes(std::span<const GraphValue> carried, std::span<const GraphValue> results) {
  const auto is_open = [](const GraphValue& value) { return !value.sequence && has_lengths(value.tensor); };
  return std::ranges::equal(carried, results.first(carried.size()), have_one_type) &&
         std::ranges::none_of(results, is_open);
}
constexpr std::string_view kChangingShapes = "the shapes of its values change from turn to turn";

/// Ends a body, and returns its carried values and then its stacked ones. `results` are in the same order.
std::vector<Tensor> end_turn(Loop& loop, std::span<const GraphValue> carried,
                             std::span<const GraphValue> results, std::int64_t count) {
  std::vector<Tensor> outputs;
  std::vector<Tensor> next;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].sequence) fail("a scan output cannot be a sequence");
    const Tensor& result = results[i].tensor;
    outputs.push_back(i < carried.size() ? carried[i].tensor : loop.stack(result, count));
    // The result is copied, since it may view a carried value that is set before it.
    if (i < carried.size()) next.push_back(cast(loop.body(), result, result.dtype()));
  }
  for (std::size_t i = 0; i < next.size(); ++i) loop.set_next(next[i], carried[i].tensor);
  return outputs;
}

bool is_surely_true(const GraphValue& condition) {
  const std::optional<Array> known = graph::work_out_if_light(condition.tensor);
  return known && to_vector<bool>(*known).front();
}

Results general_loop(Node& node, Program& program) {
  const ScheduledGraph& body = node.subgraph("body");
  const std::size_t carries = std::max<std::size_t>(node.input_count(), 2) - 2;
  body.check_arguments(2 + carries);
  if (body.outputs.size() <= carries) fail("its body must return a condition and {} carried values", carries);

  Loop loop(node.graph(), program);
  const Tensor yes = filled(node.graph(), DType::boolean, {}, 1);
  std::vector<GraphValue> arguments = {{loop.counter().reshape(body.scalar_shape(0))},
                                       {yes.reshape(body.scalar_shape(1))}};
  for (std::size_t i = 2; i < node.input_count(); ++i) {
    if (node.value(i).sequence) return node.leave_to_host("it carries a sequence");
    arguments.push_back({loop.carry(node.input(i))});
  }
  auto [results, obstacle] = try_lowering(node, body, loop.body(), arguments);
  if (obstacle) return *obstacle;
  GraphValue& condition = results.front();
  if (condition.sequence || condition.tensor.size() != 1) fail("its body's condition must be one element");
  if (!keep_shapes(std::span(arguments).subspan(2), std::span(results).subspan(1)))
    return node.leave_to_host(kChangingShapes);

  if (results.size() > 1 + carries) {
    if (!node.has_input(0) || !is_surely_true(condition))
      return node.leave_to_host("the length of its scan outputs depends on the data");
    if (const auto unknown = node.obstacle_to(std::array<std::size_t, 2>{0, 1})) return *unknown;
    const std::int64_t most = std::max<std::int64_t>(node.whole_number(0), 0);
    const std::int64_t count = !node.has_input(1) || node.number(1) != 0 ? most : 0;
    std::vector<Tensor> outputs =
        end_turn(loop, std::span(arguments).subspan(2), std::span(results).subspan(1), count);
    loop.repeat(count);
    return outputs;
  }
  // The condition is carried like the rest.
  const auto as_flag = [](Program& into, const Tensor& x) {
    return as_type(into, x, DType::boolean).reshape({});
  };
  arguments[1] = {loop.carry(as_flag(program, node.optional_input(1).value_or(yes)))};
  condition = {as_flag(loop.body(), condition.tensor)};
  const std::vector<Tensor> outputs = end_turn(loop, std::span(arguments).subspan(1), results, 0);
  loop.repeat_while(outputs[0], node.has_input(0) ? std::optional(node.input(0).reshape({})) : std::nullopt);
  return std::vector(outputs.begin() + 1, outputs.end());
}

/// How the scanned inputs, or the stacked outputs, of a Scan lie.
struct Orientation {
  Orientation(Node& node, std::string_view axes_name, std::string_view directions_name, std::size_t count)
      : axes(node.find<Shape>(axes_name).value_or(Shape(count))),
        reversed(node.find<Shape>(directions_name).value_or(Shape(count))) {
    if (axes.size() != count || reversed.size() != count)
      fail("{} and {} must have {} entries", axes_name, directions_name, count);
  }

  Shape axes;
  Shape reversed;
};

Results scan_over(Node& node, Program& program, const std::vector<Tensor>& inputs) {
  const ScheduledGraph& body = node.subgraph("body");
  const auto scanned = node.get<std::int64_t>("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs))
    fail("num_scan_inputs must be from 1 to {}", inputs.size());
  const std::size_t carries = inputs.size() - scanned;
  if (body.outputs.size() < carries) fail("its body must return {} carried values", carries);
  const Orientation in(node, "scan_input_axes", node.opset() < 9 ? "directions" : "scan_input_directions",
                       scanned);
  const Orientation out(node, "scan_output_axes", "scan_output_directions", body.outputs.size() - carries);

  Loop loop(node.graph(), program);
  std::vector<GraphValue> arguments;
  arguments.reserve(carries);
  for (std::size_t i = 0; i < carries; ++i) arguments.push_back({loop.carry(inputs[i])});
  const std::int64_t count = move_axis(inputs[carries], in.axes[0], 0).dim(0);
  for (std::int64_t i = 0; i < scanned; ++i) {
    const Tensor items = move_axis(inputs[carries + i], in.axes[i], 0);
    if (items.dim(0) != count) fail("its scan inputs have the lengths {} and {}", count, items.dim(0));
    arguments.push_back({loop.item_of(in.reversed[i] != 0 ? items.flip(0) : items)});
  }
  const auto [results, obstacle] = node.lower(body, loop.body(), arguments);
  if (obstacle) return *obstacle;
  if (!keep_shapes(std::span(arguments).first(carries), results)) return node.leave_to_host(kChangingShapes);
  std::vector<Tensor> outputs = end_turn(loop, std::span(arguments).first(carries), results, count);
  loop.repeat(count);
  for (std::size_t i = 0; i < out.axes.size(); ++i) {
    Tensor& stacked = outputs[carries + i];
    stacked = move_axis(out.reversed[i] != 0 ? stacked.flip(0) : stacked, 0, out.axes[i]);
  }
  return outputs;
}

Results scan(Node& node, Program& program) {
  if (node.opset() >= 9) return scan_over(node, program, node.all_inputs());
  // Opset 8 had a batch axis in front of everything.
  const std::vector<Tensor> inputs = node.all_inputs(1);
  Loop batch(node.graph(), program);
  std::vector<Tensor> items;
  for (const Tensor& input : inputs) {
    if (input.dim(0) != inputs[0].dim(0)) fail("its inputs must have one batch size");
    items.push_back(batch.item_of(input));
  }
  Results outputs = scan_over(node, batch.body(), items);
  for (GraphValue& output : outputs.values) output.tensor = batch.stack(output.tensor, inputs[0].dim(0));
  batch.repeat(inputs[0].dim(0));
  return outputs;
}

}  // namespace

Operators control_operators() { return {{"If", branch, kOpen}, {"Loop", general_loop}, {"Scan", scan}}; }

}  // namespace plait::nn::onnx
