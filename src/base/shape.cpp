#include "base/shape.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/limits.hpp"

namespace plait {

std::int64_t element_count(const Shape& shape) {
  if (shape.size() > limits::kRank) fail("a rank of {} is past the limit of {}", shape.size(), limits::kRank);
  // Zero extents are left out of the check, since strides are products of the others.
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative extent", shape);
    if (extent > limits::kElements / count) {
      fail("the shape {} is too large: the limit is {} elements", shape, limits::kElements);
    }
    count *= std::max<std::int64_t>(extent, 1);
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  auto extent = result.end() - std::ssize(shorter);
  for (const std::int64_t other : shorter) {
    if (*extent != other && *extent != 1 && other != 1) fail("the shapes {} and {} do not broadcast", a, b);
    if (*extent == 1) *extent = other;
    ++extent;
  }
  return result;
}

Shape splice(Shape shape, int first, int last, const Shape& extents) {
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + last), extents.begin(), extents.end());
  return shape;
}

int normalize_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) fail("axis {} is out of range for a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

}  // namespace plait
