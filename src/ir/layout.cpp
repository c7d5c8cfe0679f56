#include "plait/experimental/layout.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "base/shape.hpp"

namespace plait::ir {
namespace {

std::vector<int> identity_order(std::size_t rank) {
  std::vector<int> order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// The usual case, which is worth telling without allocating.
bool has_row_major_strides(const Layout& layout) {
  std::int64_t stride = 1;
  for (int axis = layout.rank() - 1; axis >= 0; stride *= layout.shape[axis--]) {
    if (layout.shape[axis] != 1 && layout.strides[axis] != stride) return false;
  }
  return true;
}

/// Axes that are adjacent both before and after a move, and so act as one.
struct Digit {
  std::int64_t extent;
  std::int64_t stride;   // after the move
  std::int64_t low = 0;  // the range that a view covers
  std::int64_t high = 0;
};

/// The positions of `from` as a mixed-radix number, least significant digit first.
std::vector<Digit> digits_of(const Layout& from, const Layout& to) {
  std::vector<Digit> digits;
  digits.reserve(from.shape.size());
  const std::vector<int> order = from.order();
  for (int place = from.rank() - 1; place >= 0; --place) {
    const int axis = order[place];
    if (from.shape[axis] == 1) continue;
    if (!digits.empty() && digits.back().stride * digits.back().extent == to.strides[axis]) {
      digits.back().extent *= from.shape[axis];
    } else {
      digits.push_back({from.shape[axis], to.strides[axis]});
    }
  }
  return digits;
}

}  // namespace

Layout Layout::ordered(const Shape& shape, std::span<const int> order) {
  Layout layout{shape, Shape(shape.size())};
  std::int64_t stride = 1;
  for (std::size_t place = order.size(); place-- > 0;) {
    layout.strides[order[place]] = stride;
    stride *= std::max<std::int64_t>(shape[order[place]], 1);
  }
  return layout;
}

Layout Layout::row_major(const Shape& shape) {
  Layout layout{shape, Shape(shape.size(), 1)};
  for (int axis = layout.rank() - 1; axis > 0; --axis)
    layout.strides[axis - 1] = layout.strides[axis] * std::max<std::int64_t>(shape[axis], 1);
  return layout;
}

Layout Layout::channels_last(const Shape& shape) {
  std::vector<int> order = identity_order(shape.size());
  if (order.size() > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return ordered(shape, order);
}

std::int64_t Layout::size() const { return element_count(shape); }

std::int64_t Layout::at(std::span<const std::int64_t> index) const {
  return std::inner_product(strides.begin(), strides.end(), index.begin(), offset);
}

std::pair<std::int64_t, std::int64_t> Layout::bounds() const {
  if (size() == 0) return {0, 0};
  std::pair bounds{offset, offset + 1};
  for (int axis = 0; axis < rank(); ++axis) {
    (strides[axis] < 0 ? bounds.first : bounds.second) += strides[axis] * (shape[axis] - 1);
  }
  return bounds;
}

std::vector<int> Layout::order() const {
  std::vector<int> order = identity_order(shape.size());
  // An axis of extent 1 shares its stride with the axis just outside it.
  const auto key = [&](int axis) { return std::pair(std::abs(strides[axis]), shape[axis] > 1); };
  std::ranges::sort(order, [&](int a, int b) { return std::pair(key(b), a) < std::pair(key(a), b); });
  return order;
}

bool Layout::is_dense() const {
  if (has_row_major_strides(*this)) return true;
  Layout dense = ordered(shape, order());
  dense.offset = offset;
  return *this == dense;
}

Layout Layout::permute(std::span<const int> order) const {
  Layout result{Shape(order.size()), Shape(order.size()), offset};
  for (std::size_t place = 0; place < order.size(); ++place) {
    result.shape[place] = shape[order[place]];
    result.strides[place] = strides[order[place]];
  }
  return result;
}

Layout Layout::slice(int axis, std::int64_t begin, std::int64_t count, std::int64_t step) const {
  Layout result = *this;
  result.shape[axis] = count;
  if (count > 0) result.offset += begin * strides[axis];
  if (count > 1) result.strides[axis] *= step;
  return result;
}

Layout Layout::broadcast_to(const Shape& target) const {
  Layout result{target, Shape(target.size()), offset};
  const std::size_t added = target.size() - shape.size();
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] == target[added + axis]) result.strides[added + axis] = strides[axis];
  }
  return result;
}

std::optional<Layout> Layout::reshape(const Shape& target) const {
  const std::int64_t count = size();
  if (count == 0 || !has_row_major_strides(*this)) return row_major(target).follow(row_major(shape), *this);
  Layout result = row_major(target);
  result.offset = offset;
  for (std::int64_t& stride : result.strides) stride %= count;  // as `follow` gives them
  return result;
}

std::optional<Layout> Layout::follow(const Layout& from, const Layout& to) const {
  if (size() == 0) return row_major(shape);
  std::vector<Digit> digits = digits_of(from, to);

  // A distance maps digit by digit, so long as no walk through the view carries from one into the next.
  const auto move = [&](std::int64_t distance, std::int64_t least_times, std::int64_t most_times) {
    std::int64_t moved = 0;
    for (Digit& digit : digits) {
      const std::int64_t steps = distance % digit.extent;
      distance /= digit.extent;
      digit.low += std::min(steps * least_times, steps * most_times);
      digit.high += std::max(steps * least_times, steps * most_times);
      moved += steps * digit.stride;
    }
    return moved;
  };
  Layout result{shape, Shape(shape.size()), to.offset + move(offset - from.offset, 1, 1)};
  for (int axis = 0; axis < rank(); ++axis) result.strides[axis] = move(strides[axis], 0, shape[axis] - 1);

  const auto carries = [](const Digit& digit) { return digit.low < 0 || digit.high >= digit.extent; };
  if (std::ranges::any_of(digits, carries)) return std::nullopt;
  return result;
}

bool Layout::operator==(const Layout& other) const {
  if (shape != other.shape) return false;
  if (size() == 0) return true;
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape[axis] > 1 && strides[axis] != other.strides[axis]) return false;
  }
  return offset == other.offset;
}

}  // namespace plait::ir
