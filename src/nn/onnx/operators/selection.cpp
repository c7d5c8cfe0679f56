// Operators for which the number of results depends on the data. They are computed here, on the host.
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

/// The positions of the elements that are not zero, in row-major order.
Shape positions_in(const Array& array) {
  Shape positions;
  visit_dtype(array.dtype(), [&]<class T>() {
    const auto is_set = [data = array.data()](std::int64_t i) {
      return convert<bool>(load<T>(data, i)) ? 1 : 0;
    };
    const std::int64_t size = array.size();
    std::int64_t count = 0;
    for (std::int64_t i = 0; i < size; ++i) count += is_set(i);
    // Each position is written and perhaps kept, since no branch on a mask could be predicted.
    positions.resize(count);
    for (std::int64_t i = 0, kept = 0; kept < count; kept += is_set(i++)) positions[kept] = i;
  });
  return positions;
}

Tensor non_zero(Node& node, Program& /*program*/) {
  const Array x = node.data(0);
  Shape rests = positions_in(x);
  const std::int64_t count = std::ssize(rests);
  graph::Budget::spend(static_cast<double>(count * x.shape().size() * sizeof(std::int64_t)));
  const Array coordinates = Array::uninitialized(DType::int64, {std::ssize(x.shape()), count});
  const std::span values = coordinates.mutable_values<std::int64_t>();
  for (auto axis = std::ssize(x.shape()) - 1; axis >= 0; --axis) {
    // The positions ascend, so only the first of each line needs a division.
    const std::int64_t extent = x.shape()[axis];
    for (std::int64_t i = 0, line = 0; i < count; ++i) {
      if (rests[i] >= (line + 1) * extent) line = rests[i] / extent;
      values[axis * count + i] = rests[i] - line * extent;
      rests[i] = line;
    }
  }
  return node.constant(coordinates);
}

Tensor compress(Node& node, Program& program) {
  expect_rank("the condition", node.input(1), 1);
  const auto axis = node.find<std::int64_t>("axis");
  const Tensor x = axis ? node.input(0) : node.input(0).flatten();
  const int along = normalize_axis(axis.value_or(0), x.rank());
  Shape kept = positions_in(node.data(1));
  std::erase_if(kept, [&](std::int64_t position) { return position >= x.dim(along); });
  return gather(program, x, list(node, kept), along);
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

std::vector<Tensor> unique(Node& node, Program& program) {
  const auto given = node.find<std::int64_t>("axis");
  const Tensor whole = node.constant(node.data(0));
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
  return {gather(program, x, list(node, firsts), axis), list(node, firsts), list(node, inverse),
          list(node, counts)};
}

Tensor non_max_suppression(Node& node, Program& /*program*/) {
  const Shape shape = node.input(1).shape();
  if (shape.size() != 3 || node.input(0).shape() != Shape{shape[0], shape[2], 4}) {
    fail("it needs boxes [batch, count, 4] and scores [batch, classes, count], not {} and {}",
         node.input(0).shape(), shape);
  }
  const Array boxes = node.data(0);
  const Array scores = node.data(1);
  if (boxes.dtype() != DType::float32 || scores.dtype() != DType::float32)
    fail("boxes and scores must be float32");
  const auto has = [&](std::size_t index) { return node.has_input(index) && node.input(index).size() > 0; };
  const ops::Suppression rule{
      has(2) ? node.whole_number(2) : 0, has(3) ? static_cast<float>(node.number(3)) : 0,
      has(4) ? std::nextafter(static_cast<float>(node.number(4)), HUGE_VALF) : -HUGE_VALF,
      node.flag("center_point_box")};

  const std::int64_t count = shape[2];
  Shape rows;
  for (std::int64_t line = 0; count > 0 && line < shape[0] * shape[1]; ++line) {
    const std::int64_t image = line / shape[1];
    for (const std::int64_t box : rule.keep(boxes.values<float>().subspan(4 * image * count, 4 * count),
                                            scores.values<float>().subspan(line * count, count))) {
      rows.insert(rows.end(), {image, line % shape[1], box});
    }
  }
  return list(node, rows).reshape({std::ssize(rows) / 3, 3});
}

}  // namespace

Operators selection_operators() {
  return {
      {"Compress", compress, true},
      {"NonMaxSuppression", non_max_suppression, true},
      {"NonZero", non_zero, true},
      {"Unique", unique, true},
  };
}

}  // namespace plait::nn::onnx
