// Operators for which the number of results depends on the data. They are computed here, on the host.
#include <algorithm>
#include <numeric>

#include "base/element.hpp"
#include "base/fail.hpp"
#include "graph/budget.hpp"
#include "nn/layers.hpp"
#include "nn/onnx/operators/operators.hpp"
#include "ops/reference.hpp"

namespace plait::nn::onnx {
namespace {

Tensor list(Node& node, const Shape& values) {
  return node.constant(Array::from({std::ssize(values)}, values));
}

/// The positions of the elements that are not zero, in row-major order.
Shape positions_in(const Array& array) {
  Shape positions;
  visit_dtype(array.dtype(), [&]<class T>() {
    for (std::int64_t i = 0; i < array.size(); ++i) {
      if (convert<bool>(load<T>(array.data(), i))) positions.push_back(i);
    }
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
    for (std::int64_t i = 0; i < count; ++i) {
      values[axis * count + i] = rests[i] % x.shape()[axis];
      rests[i] /= x.shape()[axis];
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

struct Box {
  /// Either two opposite corners, or the centre and the size.
  Box(std::span<const float> numbers, bool is_centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[2 + axis];
      low.at(axis) = is_centred ? a - b / 2 : std::min(a, b);
      high.at(axis) = is_centred ? a + b / 2 : std::max(a, b);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  /// The intersection over union of two boxes.
  float overlap(const Box& other) const {
    float common = 1;
    for (int axis = 0; axis < 2; ++axis)
      common *= std::max(
          std::min(high.at(axis), other.high.at(axis)) - std::max(low.at(axis), other.low.at(axis)), 0.0F);
    return common > 0 ? common / (area() + other.area() - common) : 0;
  }

  std::array<float, 2> low{};
  std::array<float, 2> high{};
};

struct Suppression {
  std::int64_t most;
  float most_overlap;
  std::optional<float> least_score;
  bool is_centred;

  /// The best boxes that do not overlap a better one that is kept. Ties go to the first.
  Shape keep(std::span<const float> boxes, std::span<const float> scores) const {
    std::vector<std::pair<float, std::int64_t>> heap;  // a score, and the position negated
    for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
      if (least_score ? scores[i] > *least_score : !std::isnan(scores[i])) heap.emplace_back(scores[i], -i);
    }
    std::ranges::make_heap(heap);
    Shape kept;
    std::vector<Box> winners;
    for (; !heap.empty() && std::ssize(kept) < most; heap.pop_back()) {
      std::ranges::pop_heap(heap);
      const std::int64_t i = -heap.back().second;
      const Box box(boxes.subspan(4 * i, 4), is_centred);
      if (std::ranges::any_of(winners, [&](const Box& winner) { return box.overlap(winner) > most_overlap; }))
        continue;
      kept.push_back(i);
      winners.push_back(box);
    }
    return kept;
  }
};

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
  const Suppression rule{has(2) ? node.whole_number(2) : 0, has(3) ? static_cast<float>(node.number(3)) : 0,
                         has(4) ? std::optional(static_cast<float>(node.number(4))) : std::nullopt,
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
