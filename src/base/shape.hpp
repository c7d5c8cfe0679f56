#pragma once

#include <cstddef>
#include <cstdint>

#include "plait/array.hpp"

namespace plait {

/// The number of elements. Refuses negative extents, and ranks and sizes past the limits.
std::int64_t element_count(const Shape& shape);

/// The shape that `a` and `b` broadcast to by NumPy's rules. Refuses shapes that do not.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// `axis` in [0, rank), where a negative one counts from the end. Refuses one out of range.
int normalize_axis(std::int64_t axis, std::size_t rank);

/// `shape` with the axes in [first, last) replaced by `extents`.
Shape splice(Shape shape, int first, int last, const Shape& extents);

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
/// For a positive `b`.
constexpr std::int64_t floor_div(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t multiple) {
  return ceil_div(a, multiple) * multiple;
}

}  // namespace plait
