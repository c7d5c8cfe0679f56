// Operators for which the number of results depends on the data.
#include <algorithm>
#include <numeric>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "graph/budget.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/reference.hpp"
#include "ops/vision/suppression.hpp"

namespace plait::nn::onnx {
namespace {

Tensor list(Node& node, const Shape& values) {
  return node.constant(Array::from({std::ssize(values)}, values));
}

constexpr std::string_view kDependsOnData = "the size of its result depends on the data";

/// `x`, whose length along `axis` comes from the node's inputs. If they are constants it becomes a number.
Results settled(Node& node, const Tensor& x, int axis) {
  const Tensor length = length_of(x, axis);
  if (const auto known = node.serves_one_run() ? graph::work_out(length) : graph::work_out_if_light(length))
    return graph::with_extent(x, axis, to_vector<std::int64_t>(*known).front());
  if (node.may_make_lengths()) return x;
  return node.leave_to_host(kDependsOnData);
}

/// Whether the result could neither have a length nor be worked out now.
bool is_for_host(Node& node) {
  for (std::size_t i = 0; i < node.input_count() && !node.may_make_lengths(); ++i) {
    if (node.has_input(i) && !graph::is_known(node.input(i))) return true;
  }
  return false;
}

Results non_zero(Node& node, Program& program) {
  if (is_for_host(node)) return node.leave_to_host(kDependsOnData);
  const Tensor x = node.input(0);
  Results listed = settled(node, node.scope().nonzero(program, x), 0);
  if (listed.obstacle) return listed;
  const Tensor positions = listed.values[0].tensor.reshape({1, listed.values[0].tensor.size()});
  if (x.rank() == 0 || x.size() == 0)
    return expand(filled(node.graph(), DType::int64, {}, 0), {x.rank(), extent_of(positions, 1)});

  std::vector<Tensor> coordinates(x.rank());
  Tensor rest = positions;
  std::int64_t outer = x.size();
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    outer /= x.dim(axis);
    if (x.dim(axis) == 1) {
      coordinates[axis] = expand(filled(node.graph(), DType::int64, {}, 0), extents_of(positions));
    } else {
      coordinates[axis] = outer == 1 ? rest : rem(program, rest, x.dim(axis));
      if (outer > 1) rest = div(program, rest, x.dim(axis));
    }
  }
  return concat(coordinates, 0);
}

Results compress(Node& node, Program& program) {
  expect_rank("the condition", node.input(1), 1);
  if (!node.may_make_lengths() && !graph::is_known(node.input(1))) return node.leave_to_host(kDependsOnData);
  const auto axis = node.find<std::int64_t>("axis");
  const Tensor x = axis ? node.input(0) : node.input(0).flatten();
  const int along = normalize_axis(axis.value_or(0), x.rank());
  const Tensor flags =
      graph::slice(program, node.input(1), 0, 0, least(extent_of(node.input(1), 0), extent_of(x, along)));
  Results kept = settled(node, node.scope().nonzero(program, flags), 0);
  if (kept.obstacle) return kept;
  return gather(program, graph::masked(x, along), kept.values[0].tensor, along);
}

/// The rows of `matrix` in groups of equal ones, with the groups and the members of each in ascending order.
std::vector<Shape> equal_rows(const Array& matrix) {
  const std::int64_t length = matrix.shape()[1];
  std::function<bool(std::int64_t, std::int64_t)> precedes;
  visit_dtype(matrix.dtype(), [&]<class T>() {
    precedes = [&](std::int64_t i, std::int64_t j) {
      for (std::int64_t k = 0; k < length; ++k) {
        const T a = load<T>(matrix.data(), i * length + k);
        const T b = load<T>(matrix.data(), j * length + k);
        if (a < b || b < a) return a < b;
        if (ops::is_nan(a) != ops::is_nan(b)) return ops::is_nan(b);
      }
      return false;
    };
  });
  Shape order(matrix.shape()[0]);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, precedes);
  std::vector<Shape> groups;
  for (const std::int64_t row : order) {
    if (groups.empty() || precedes(groups.back().front(), row)) groups.emplace_back();
    groups.back().push_back(row);
  }
  return groups;
}

Results unique(Node& node, Program& program) {
  const auto given = node.find<std::int64_t>("axis");
  const std::optional<Array> known = graph::work_out_if_light(node.input(0));
  if (!known) return node.leave_to_host(kDependsOnData);
  const Tensor whole = node.constant(*known);
  const Tensor x = given ? whole : whole.flatten();
  const int axis = normalize_axis(given.value_or(0), x.rank());
  graph::Budget::spend(static_cast<double>(x.dim(axis)) * 3 * sizeof(std::int64_t));  // the rows may be empty
  std::vector<Shape> groups = equal_rows(graph::known_value(as_rows(move_axis(x, axis, 0), 1)).value());
  if (!node.flag("sorted", true)) std::ranges::sort(groups);

  Shape firsts;
  Shape counts;
  Shape inverse(x.dim(axis));
  for (const Shape& group : groups) {
    for (const std::int64_t row : group) inverse[row] = std::ssize(firsts);
    firsts.push_back(group.front());
    counts.push_back(std::ssize(group));
  }
  return std::vector{gather(program, x, list(node, firsts), axis), list(node, firsts), list(node, inverse),
                     list(node, counts)};
}

Results non_max_suppression(Node& node, Program& program) {
  if (is_for_host(node)) return node.leave_to_host(kDependsOnData);
  Tensor boxes = node.input(0);
  Tensor scores = node.input(1);
  if (boxes.rank() != 3 || scores.rank() != 3 || !graph::unify(boxes, 1, scores, 2)) {
    fail("it needs boxes [batch, count, 4] and scores [batch, classes, count], not {} and {}", boxes.shape(),
         scores.shape());
  }
  const auto has = [&](std::size_t index) { return node.has_input(index) && node.input(index).size() > 0; };
  const auto read = [&](std::size_t index, DType dtype) {
    if (has(index) && node.input(index).size() != 1)
      fail("its input {} must be a scalar, but its shape is {}", index, node.input(index).shape());
    return has(index) ? as_type(program, node.input(index), dtype).reshape({})
                      : filled(node.graph(), dtype, {}, 0);
  };
  const double most = has(2) ? node.number_if_known(2).value_or(HUGE_VAL) : 0;
  const ops::Suppression::Form form{
      convert<std::int64_t>(std::clamp(most, 0.0, static_cast<double>(scores.dim(2)))),
      node.flag("center_point_box"), has(4)};
  const std::vector<Tensor> results = graph::apply_all(
      program, std::make_shared<ops::Suppression>(form),
      {boxes, scores, read(2, DType::int64), read(3, DType::float32), read(4, DType::float32)});
  return settled(node, graph::with_extent(results[0], 0, graph::add_length(results[1], results[0].dim(0))),
                 0);
}

}  // namespace

Operators selection_operators() {
  return {
      {"Compress", compress, kOpen, {}, true},
      {"NonMaxSuppression", non_max_suppression, kOpen, {}, true},
      {"NonZero", non_zero, kOpen, {}, true},
      {"Unique", unique, kFixed, {}, true},
  };
}

}  // namespace plait::nn::onnx
